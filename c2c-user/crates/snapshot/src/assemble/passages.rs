//! The source around the worst findings' accesses.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use c2c_model::{Code, CodeName, Location, Naming, Text};
use rustc_hash::FxHashMap;

use crate::{Line, Passage};

/// That get the source around them, in all and for each line.
const MAX_LOCATIONS: usize = 200;
const LOCATIONS_PER_LINE: usize = 8;

/// For each location whose source may be read: when the oldest program with it was written, and an
/// instruction of that program's there.
#[derive(Default)]
pub struct Programs(FxHashMap<Arc<Location>, (SystemTime, Code)>);

impl Programs {
    pub fn add(&mut self, code: &Code, name: &CodeName) {
        let Some((location, built)) = name.location.clone().zip(name.built) else { return };
        let known = self.0.entry(location).or_insert_with(|| (built, code.clone()));
        if built < known.0 {
            *known = (built, code.clone());
        }
    }
}

/// `lines` are worst first.
pub fn read(lines: &[Line], names: &dyn Naming, programs: &Programs) -> Vec<Passage> {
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
        let Some((built, code)) = programs.0.get(location) else { continue };
        let Some(text) = names.source(code, location) else { continue };
        let is_newer = *built < text.modified;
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
