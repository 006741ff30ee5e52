//! Advises on arrays that are divided badly among threads, where the cure is to divide them
//! differently.

use std::collections::BTreeSet;

use c2c_model::{Array, ContainerKind, Declaration, FieldStep, Language};
use c2c_report::{Cure, DraftRow, Edit, Remedy};

use super::conflict::{Conflict, Elements, Relation, Unit, is_twin};
use super::drafts;
use super::facts::Facts;
use super::parts::{LinePart, ThreadKey};
use super::sentences::array_name;

/// A chunk of so many lines shares few of them with its neighbours.
const LINES_TO_A_CHUNK: u64 = 16;

/// Returns the cures that need no padding, and whether padding is worth offering too.
pub fn cures(facts: &Facts, conflict: &Conflict) -> (Vec<Cure>, bool) {
    let elements = match conflict.relation {
        Relation::Elements(elements) => elements,
        Relation::Slots(unit) => Elements { unit, bytes: None, start: None, holders: &[] },
        _ => return (Vec::new(), true),
    };
    let (part, is_openmp) = (conflict.written, facts.is_openmp());
    let array = array_name(facts, elements, part);
    let owners = owners(facts, elements, part);
    let threads = BTreeSet::from_iter(facts.parts().flat_map(|part| &part.writers)).len();
    let is_loop = is_openmp || facts.accesses().any(|access| access.sweeps);
    let is_scalar = match elements.unit {
        Unit::Unknown => {
            part.paths().iter().any(|it| matches!(it.steps[..], [.., FieldStep::Index(_)]))
        }
        unit => matches!(unit, Unit::Opaque(_)),
    };
    let is_spread = facts.finding.line_count > 2 * threads;
    let turns = owners.chunk_by(|a, b| a == b).count();
    let alternates = turns > BTreeSet::from_iter(&owners).len();
    let dimensions = elements.dimensions();
    // A row is short if it cannot give each thread lines of its own.
    let is_short = |row: &Array| row.element_bytes < 2 * facts.size.bytes() * threads as u64;

    let is_row = matches!(elements.unit, Unit::Row);
    let (cure, pads_too) = match dimensions[..] {
        _ if part.is_lock() => return (Vec::new(), true),
        [.., rows, _] if is_short(rows) => (swap(facts, elements, part, &array), false),
        _ if alternates && (is_loop || is_scalar) || is_spread && is_loop => {
            (blocks(facts, elements, &array), !is_loop && !is_spread)
        }
        _ if is_row && is_spread => (blocks(facts, elements, &array), false),
        _ if is_row || is_scalar && turns < owners.len() => {
            (slices(facts, elements, part, &array), false)
        }
        _ if is_openmp && !matches!(elements.unit, Unit::Record(_)) => {
            (reduction(facts, &array), true)
        }
        _ => return (Vec::new(), true),
    };
    (vec![cure], pads_too)
}

/// Returns the thread that writes each element of the part's line, in order.
fn owners(facts: &Facts, elements: Elements, part: &LinePart) -> Vec<ThreadKey> {
    let depth = elements.holders.len().checked_sub(1);
    let place = |other: &LinePart| match depth.and_then(|depth| other.holders().get(depth)) {
        Some(holder) => match &holder.shape {
            ContainerKind::Array(array) => array.element_start,
            _ => None,
        },
        None => is_twin(part, other).then_some(other.offset.into()),
    };
    let beside = facts.parts().filter(|other| std::ptr::eq(other.line, part.line));
    let mut owners: Vec<_> = beside.filter_map(|it| place(it).zip(it.owner())).collect();
    owners.sort_by_key(|(place, _)| *place);
    owners.dedup_by_key(|(place, _)| *place);
    owners.into_iter().map(|(_, owner)| owner).collect()
}

fn blocks(facts: &Facts, elements: Elements, array: &str) -> Cure {
    let each = elements.bytes.filter(|bytes| *bytes > 0).unwrap_or(1);
    let chunk = (LINES_TO_A_CHUNK * facts.size.bytes()).div_ceil(each).next_power_of_two();
    let dynamic = match elements.bytes {
        Some(_) => format!("schedule(dynamic, {chunk})"),
        None => format!("schedule(dynamic) with chunks of {chunk} bytes or more"),
    };
    let schedule =
        format!("schedule(static), with no chunk size. If the work is uneven, use {dynamic}");
    let how = match facts.dialect.language {
        Some(Language::Fortran) => format!(
            " Give the `!$omp do` loop {schedule}. In nested loops, run the one over the last \
             subscript in parallel."
        ),
        _ if facts.is_openmp() => format!(" Give the OpenMP loop {schedule}."),
        Some(Language::Rust) => {
            " `chunks_mut`, or rayon's `par_chunks_mut`, hands those out.".into()
        }
        Some(Language::Go | Language::Java) => String::new(),
        _ => " In OpenMP, that is schedule(static), with no chunk size.".into(),
    };
    let by_hand = match facts.dialect.is(Language::Fortran) {
        true => " If a thread keeps to one first subscript, swap the dimensions.",
        false => " If the index is `i * threads + thread`, make it `thread * n + i`.",
    };
    let text = format!(
        "threads take turns along {array}, so each cache line holds several threads' elements. \
         Give each thread a contiguous part.{how}{by_hand}"
    );
    Cure::new(Remedy::DealBlocks, text)
}

fn swap(facts: &Facts, elements: Elements, part: &LinePart, array: &str) -> Cure {
    let place = if facts.dialect.is(Language::Fortran) { "last" } else { "first" };
    let mut text = format!(
        "the index that tells threads apart is the one that runs fastest in {array}, so each \
         cache line holds several threads' elements. Swap its dimensions, so that this index \
         comes {place}."
    );
    let (spacing, rounded) = (facts.dialect.spacing, rounded(facts, elements));
    if rounded.is_some() {
        text += &match can_align_variable(facts) {
            true => format!(
                " Align it to {spacing} bytes, and make each thread's part a multiple of that, or \
                 the parts still meet in a line."
            ),
            false => format!(
                " Leave {spacing} bytes unused after each thread's part, or the parts still meet \
                 in a line."
            ),
        };
    }
    if facts.is_openmp() {
        text += " If the threads' parts are added up afterwards, an OpenMP reduction(+:...) on \
                 one array without that dimension does as well.";
    }
    let edits = Vec::from_iter(swapped(facts, elements, part, rounded));
    Cure { edits, ..Cure::new(Remedy::SwapDimensions, text) }
}

fn can_align_variable(facts: &Facts) -> bool {
    facts.dialect.is(Language::C) || facts.dialect.is(Language::Cpp)
}

/// Returns the number of elements that keeps one thread's part from the next, if the parts are so
/// short that their borders matter.
fn rounded(facts: &Facts, elements: Elements) -> Option<u64> {
    let [.., outer, inner] = elements.dimensions()[..] else { return None };
    let (bytes, spacing) =
        (outer.count?.checked_mul(inner.element_bytes)?, facts.dialect.spacing.bytes());
    (1..LINES_TO_A_CHUNK * facts.size.bytes()).contains(&bytes).then_some(())?;
    let mut lengths = outer.count?..;
    match can_align_variable(facts) {
        true => lengths.find(|length| (length * inner.element_bytes).is_multiple_of(spacing)),
        false => lengths.find(|length| length * inner.element_bytes >= bytes + spacing),
    }
}

fn swapped(
    facts: &Facts,
    elements: Elements,
    part: &LinePart,
    rounded: Option<u64>,
) -> Option<Edit> {
    let [outer, inner] = elements.dimensions()[..] else { return None };
    let (rows, columns, element) = (rounded.or(outer.count)?, inner.count?, &inner.element);
    let (declaration, bytes) = elements.declaration(part.line)?;
    let (ty, suffix) = match facts.dialect.language? {
        _ if matches!(elements.unit, Unit::Row) => return None,
        Language::Rust => (format!("[[{element}; {rows}]; {columns}]"), String::new()),
        Language::Go => (format!("[{columns}][{rows}]{element}"), String::new()),
        Language::Fortran => (declaration.ty.to_string(), format!("({rows}, {columns})")),
        _ if declaration.suffix.is_empty() => return None,
        _ => (declaration.ty.to_string(), format!("[{columns}][{rows}]")),
    };
    let after = Declaration { ty: ty.into(), suffix: suffix.into(), ..declaration.clone() };
    let [old, new] = [declaration, &after].map(|it| elements.spell(it, facts.dialect));
    let alignment =
        rounded.filter(|_| can_align_variable(facts)).map(|_| facts.dialect.spacing.bytes());
    let new = alignment.map_or(new.clone(), |bytes| facts.dialect.aligned(&new, bytes));
    let total = rows.checked_mul(columns)?.checked_mul(inner.element_bytes)?;
    let row = DraftRow { alignment, ..drafts::retyped(new, total) };
    Some(drafts::of_declaration(declaration, (old, bytes), None, row, &[]))
}

fn slices(facts: &Facts, elements: Elements, part: &LinePart, array: &str) -> Cure {
    let (size, is_row) = (facts.size, matches!(elements.unit, Unit::Row));
    let inner = part.holders().get(elements.holders.len()).filter(|_| is_row);
    let length = inner.zip(elements.bytes).and_then(|(inner, bytes)| {
        let ContainerKind::Array(row) = &inner.shape else { return None };
        let longer =
            bytes.checked_next_multiple_of(size.bytes())?.div_ceil(row.element_bytes.max(1));
        let count = row.count.filter(|it| *it < longer)?;
        Some(format!(", which makes it {longer} elements in place of {count}"))
    });
    let text = format!(
        "each thread uses its own part of {array}, but the parts meet within a cache line. Round \
         each up to a multiple of {size} bytes{}, and align the array to {size} bytes. Or give \
         each thread an array of its own.",
        length.unwrap_or_default()
    );
    Cure::new(Remedy::RoundUpSlices, text)
}

fn reduction(facts: &Facts, array: &str) -> Cure {
    let directive =
        if facts.dialect.is(Language::Fortran) { "!$omp do" } else { "#pragma omp for" };
    let text = format!(
        "each thread keeps writing its own element of {array}, and several fit in one cache line. \
         If those are partial results, replace the array with one variable and `{directive} \
         reduction(+:total)`. Otherwise work in a private variable, and store it once after the loop."
    );
    Cure::new(Remedy::Reduce, text)
}
