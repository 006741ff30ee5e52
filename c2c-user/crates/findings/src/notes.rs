//! The notes of a report that depend on names.

use std::collections::BTreeSet;

use c2c_model::{NameTable, Site, Text};

/// A report gives no more reasons than this for which code has no name.
const MAX_REASONS: usize = 5;

pub fn on_split_lock((site, percent): &(Site, f64), names: &NameTable) -> Text {
    let name = names.name(site.code.as_ref());
    let function = name.symbol.as_ref().unwrap_or(&site.executable);
    let source = name.source.as_ref().map(|source| format!(" ({source})")).unwrap_or_default();
    Text::from(format!(
        "A split lock takes {percent:.1}% of CPU time: an atomic operation in {function}{source} \
         straddles two cache lines. That can hold up every CPU of the machine, even if no other \
         thread uses the data. Align the field to its size."
    ))
}

/// Adds the notes of the look-up, and the reasons for which listed code has no name.
pub fn add_on_names(notes: &mut Vec<Text>, names: &NameTable, reasons: BTreeSet<Text>) {
    let new = names.notes.iter().filter(|note| !notes.contains(note));
    notes.extend(BTreeSet::from_iter(new.cloned()));
    let is_new = |reason: &Text| !notes.iter().any(|note| note.contains(&**reason));
    notes.extend(Vec::from_iter(reasons.into_iter().filter(is_new).take(MAX_REASONS)));
}
