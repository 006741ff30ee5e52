//! Cures false sharing with a layout that separates the parts of every conflict.

use c2c_model::sentence;
use c2c_report::{Cure, Remedy};

use super::conflict::{Conflict, Elements, Relation, Unit, conflicts};
use super::facts::Facts;
use super::relayout::Relayout;
use super::sentences::remarks;
use super::{drafts, loops};

const MAX_SENTENCES: usize = 4;

/// Returns the cures for false sharing, best first. Any one of them will do.
pub fn cures(facts: &Facts) -> Vec<Cure> {
    let conflicts = conflicts(facts);
    // Where threads share the rows of an array, they have to be separated within a row.
    let depth = |conflict: &&Conflict| match conflict.relation {
        Relation::Elements(elements) => elements.holders.len(),
        _ => 0,
    };
    let is_rows =
        |it: &Conflict| matches!(it.relation, Relation::Elements(Elements { unit: Unit::Row, .. }));
    let innermost = conflicts.iter().rev().max_by_key(depth);
    let main =
        conflicts.first().and_then(|first| if is_rows(first) { innermost } else { Some(first) });
    let (mut cures, pads_too) = main.map_or((Vec::new(), true), |it| loops::cures(facts, it));
    cures.extend(pads_too.then(|| padding(facts, &conflicts)));
    cures
}

/// Returns the cure that pads or aligns the data, with its edits.
fn padding<'a>(facts: &'a Facts<'a>, conflicts: &[Conflict<'a>]) -> Cure {
    // Elements of whole lines need only an alignment, and then no byte is added.
    let is_shifted = |conflict: &Conflict| match conflict.relation {
        Relation::Elements(elements) => elements.shift(facts.size).is_some(),
        _ => false,
    };
    let only_aligns = !conflicts.is_empty() && conflicts.iter().all(is_shifted);
    let dialect = if only_aligns { facts.dialect.spaced(facts.size) } else { facts.dialect };
    let mut layout = Relayout { facts, dialect, plans: Vec::new(), edits: Vec::new() };
    conflicts.iter().for_each(|conflict| layout.separate(conflict));
    let null_check = layout.pad_checked_start();
    let arrangements: Vec<_> =
        layout.plans.iter().map(|plan| plan.arrange(facts, dialect.spacing.bytes())).collect();

    let is_new = |at: &usize| !conflicts[..*at].iter().any(|it| it.is_like(&conflicts[*at]));
    let described = (0..conflicts.len()).filter(is_new).take(MAX_SENTENCES);
    let mut steps =
        Vec::from_iter(described.map(|at| layout.words(&conflicts[at], conflicts, &arrangements)));
    steps.extend(null_check.map(|text| (Remedy::PadStart, text)));
    let remedy = steps.first().map_or(Remedy::SeparateFields, |(remedy, _)| *remedy);
    let mut texts: Vec<_> = steps.into_iter().map(|(_, text)| text).collect();
    let fallback =
        || format!("keep the bytes that different threads use {} bytes apart.", dialect.spacing);
    texts.extend(texts.is_empty().then(fallback));
    texts.extend(remarks(facts, dialect));
    texts.iter_mut().skip(1).for_each(|text| *text = sentence(text));

    let structs = layout.plans.iter().zip(&arrangements);
    let draft = |planned| drafts::of_struct(facts, dialect, planned, &layout.plans);
    let mut edits = Vec::from_iter(structs.map(draft));
    edits.append(&mut layout.edits);
    // A JVM's objects differ from line to line in which of their fields are known.
    edits.dedup_by(|a, b| (&a.name, &a.declared) == (&b.name, &b.declared));
    Cure { edits, ..Cure::new(remedy, texts.join(" ")) }
}
