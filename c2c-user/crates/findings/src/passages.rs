//! The source around the worst findings' accesses.

use std::collections::BTreeMap;

use c2c_model::{Location, NameTable, Text};
use c2c_report::{Line, Passage};

/// So many locations get the source around them, in all and for each line.
const MAX_LOCATIONS: usize = 200;
const LOCATIONS_PER_LINE: usize = 8;

/// Returns the passages of some lines, which must be given worst first.
pub fn of(lines: &[Line], names: &NameTable) -> Vec<Passage> {
    let mut wanted: Vec<&Location> = Vec::new();
    for line in lines {
        let own = line.locations().into_iter().take(LOCATIONS_PER_LINE).map(|(it, _)| it);
        let new: Vec<_> = own.filter(|it| !wanted.contains(it)).collect();
        wanted.extend(new);
        if wanted.len() >= MAX_LOCATIONS {
            break;
        }
    }
    let mut rows = BTreeMap::<(&Text, u32), (Text, bool)>::new();
    for location in wanted {
        let Some((text, is_newer)) = names.source.get(location) else { continue };
        for (number, line) in (text.first_line..=u32::MAX).zip(&text.lines) {
            rows.entry((&location.path, number)).or_insert((line.clone(), false)).1 |= is_newer;
        }
    }
    let rows = Vec::from_iter(rows);
    let runs = rows.chunk_by(|(a, _), (b, _)| a.0 == b.0 && a.1 + 1 == b.1);
    runs.map(|run| Passage {
        path: run[0].0.0.clone(),
        first_line: run[0].0.1,
        lines: run.iter().map(|(_, (text, _))| text.clone()).collect(),
        is_newer: run.iter().any(|(_, (_, is_newer))| *is_newer),
    })
    .collect()
}
