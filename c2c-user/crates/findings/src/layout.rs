//! The advised layout, in the terms of a line's declared fields.

use std::collections::{BTreeMap, BTreeSet};

use c2c_model::{ByteSet, PlacedField, Text};
use c2c_report::{Access, Line};

/// Takes back the advice to part a line's accesses.
pub fn clear(line: &mut Line) {
    line.accesses.iter_mut().for_each(|access| access.advised_line = None);
}

/// A program cannot rearrange the inside of a library's type, such as a mutex. So in each of a
/// finding's lines, advised lines that part a field which the same threads use are joined again.
/// Returns the share of the layouts' gain that is left. A finding may pool several objects, so each
/// line speaks only for its own time, or for its HITMs in a run without the timer.
pub fn keep_fields_whole(lines: &mut [Line]) -> f64 {
    // Each of these sums up the time, the HITMs and the number of lines.
    let (mut advised, mut left) = ([0.0; 3], [0.0; 3]);
    for line in lines.iter_mut().filter(|line| has_layout(line)) {
        join_parted_fields(line);
        let weights = [line.time_percent.unwrap_or(0.0), line.evidence.transfers as f64, 1.0];
        let add = |sums: &mut [f64; 3]| sums.iter_mut().zip(weights).for_each(|(a, b)| *a += b);
        add(&mut advised);
        if has_layout(line) { add(&mut left) } else { clear(line) }
    }
    left.into_iter().zip(advised).find(|(_, all)| *all > 0.0).map_or(1.0, |(left, all)| left / all)
}

/// Returns whether its accesses are advised to go to several lines, or away from a load of an
/// unused value.
fn has_layout(line: &Line) -> bool {
    let numbers = BTreeSet::from_iter(line.accesses.iter().filter_map(|it| it.advised_line));
    numbers.len() + usize::from(line.accesses.iter().any(|it| it.value_unused)) > 1
}

fn join_parted_fields(line: &mut Line) {
    for PlacedField { offset, size, .. } in &line.fields {
        let bytes = ByteSet::at(offset.cast_signed(), *size);
        let mut users: BTreeMap<u8, BTreeSet<_>> = BTreeMap::new();
        for access in line.accesses.iter().filter(|access| access.bytes().overlaps(bytes)) {
            access
                .advised_line
                .into_iter()
                .for_each(|it| users.entry(it).or_default().extend(access.tid));
        }
        let mut shared =
            users.into_iter().filter(|(_, users)| users.len() > 1).map(|(number, _)| number);
        let (first, others) = (shared.next(), Vec::from_iter(shared));
        for access in &mut line.accesses {
            if access.advised_line.is_some_and(|number| others.contains(&number)) {
                access.advised_line = first;
            }
        }
    }
}

/// Returns the names in each advised line, or `None` unless there are several lines.
pub fn names(line: &Line) -> Option<Vec<Vec<Text>>> {
    let placed = || line.accesses.iter().filter(|access| access.advised_line.is_some());
    // An element of an array, or a heap object, has the same name as its neighbours.
    let name = |access: &Access| {
        let field =
            placed().find_map(|it| it.field.as_ref().filter(|_| it.offset == access.offset));
        let is_elsewhere =
            |it: &Access| it.field.as_ref() == field && it.advised_line != access.advised_line;
        match field {
            None => format!("offset {}", access.offset).into(),
            Some(field) if placed().any(is_elsewhere) => {
                format!("{field} at offset {}", access.offset).into()
            }
            Some(field) => field.to_string().into(),
        }
    };
    let mut places: Vec<_> = placed().collect();
    places.dedup_by_key(|access| access.offset);
    let mut lines: Vec<(Option<u8>, Vec<Text>)> = Vec::new();
    if !places.is_empty() && line.accesses.iter().any(|access| access.value_unused) {
        lines.push((None, vec!["padding".into()]));
    }
    for access in places {
        let name = name(access);
        match lines.iter_mut().find(|(number, _)| *number == access.advised_line) {
            Some((_, names)) if names.contains(&name) => {}
            Some((_, names)) => names.push(name),
            None => lines.push((access.advised_line, vec![name])),
        }
    }
    (lines.len() > 1).then(|| lines.into_iter().map(|(_, names)| names).collect())
}
