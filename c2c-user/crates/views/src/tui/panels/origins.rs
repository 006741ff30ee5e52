//! Which threads make a line's accesses, and from which callers.

use std::collections::BTreeSet;

use c2c_model::Tid;
use itertools::Itertools;

use super::prose::{Panel, paragraph};
use crate::{CallStack, LineRow, Tables};

const MAX_THREADS: usize = 8;

/// The accesses that one place in the code makes from the same callers, which in an array are many.
#[derive(Default)]
struct CallerGroup {
    place: String,
    stacks: Vec<(String, String)>,
    offsets: BTreeSet<u8>,
    threads: BTreeSet<Option<Tid>>,
}

pub fn lines(tables: &Tables, line: &LineRow, width: usize) -> Panel {
    origins(tables, line).iter().flat_map(|origin| origin.lines(tables, width)).collect()
}

fn origins(tables: &Tables, line: &LineRow) -> Vec<CallerGroup> {
    let mut origins = Vec::<CallerGroup>::new();
    for access in &line.accesses {
        let mut place = access.function.as_deref().unwrap_or("-").to_owned();
        let source = access.source.as_ref().filter(|_| !tables.display.no_source);
        place.extend(source.map(|source| format!(" at {source}")));
        place.extend(access.through.as_ref().map(|function| format!(", through {function}")));
        let stack = |stack: &CallStack| (format!("{:.0}%", stack.percent), callers(tables, stack));
        let stacks: Vec<_> = access.stacks.iter().map(stack).collect();
        let known = origins.iter().position(|it| it.place == place && it.stacks == stacks);
        let index = known.unwrap_or_else(|| {
            origins.push(CallerGroup { place, stacks, ..CallerGroup::default() });
            origins.len() - 1
        });
        origins[index].offsets.insert(access.offset);
        origins[index].threads.extend(access.totals.threads.iter().map(|(_, tid)| *tid));
    }
    origins
}

impl CallerGroup {
    fn lines(&self, tables: &Tables, width: usize) -> Panel {
        let name = |tid: &Option<Tid>| {
            tid.map_or("threads that ended".into(), |it| tables.thread_label(it))
        };
        let mut threads: Vec<_> = self.threads.iter().take(MAX_THREADS).map(name).collect();
        let more = self.threads.len() - threads.len();
        threads.extend((more > 0).then(|| format!("{more} more")));
        let plural = if self.offsets.len() > 1 { "s" } else { "" };
        let heading = format!("{}, offset{plural} {}", self.place, self.offsets.iter().join(", "));
        let mut lines = paragraph("  ", &heading, width);
        lines.extend(paragraph("    by ", &threads.join(", "), width));
        for (share, callers) in &self.stacks {
            lines.extend(paragraph(&format!("    {share} "), callers, width));
        }
        lines
    }
}

fn callers(tables: &Tables, stack: &CallStack) -> String {
    let mut names = stack.frames.iter().map(|frame| frame.function());
    match tables.display.callers.outermost_first {
        true => format!("via {}", names.rev().join(" → ")),
        false => format!("from {}", names.join(" ← ")),
    }
}
