//! Which threads make a line's accesses, and from which callers.

use std::collections::BTreeSet;

use c2c_model::Tid;

use super::prose::{Lines, paragraph};
use crate::{CallStack, LineRow, Tables};

const MAX_THREADS: usize = 8;

/// The accesses that one place in the code makes from the same callers, which in an array are many.
#[derive(Default)]
struct Origin {
    place: String,
    stacks: Vec<(String, String)>,
    offsets: BTreeSet<u8>,
    threads: BTreeSet<Option<Tid>>,
}

pub fn lines(tables: &Tables, line: &LineRow, width: usize) -> Lines {
    origins(tables, line).iter().flat_map(|origin| origin.lines(tables, width)).collect()
}

fn origins(tables: &Tables, line: &LineRow) -> Vec<Origin> {
    let mut origins = Vec::<Origin>::new();
    for access in &line.accesses {
        let mut place = access.function.as_deref().unwrap_or("-").to_owned();
        let source = access.source.as_ref().filter(|_| !tables.display.no_source);
        place.extend(source.map(|source| format!(" at {source}")));
        place.extend(access.through.as_ref().map(|function| format!(", through {function}")));
        let stack = |stack: &CallStack| (format!("{:.0}%", stack.percent), callers(tables, stack));
        let stacks: Vec<_> = access.stacks.iter().map(stack).collect();
        let known = origins.iter().position(|it| it.place == place && it.stacks == stacks);
        let index = known.unwrap_or_else(|| {
            origins.push(Origin { place, stacks, ..Origin::default() });
            origins.len() - 1
        });
        origins[index].offsets.insert(access.offset);
        origins[index].threads.extend(access.totals.threads.iter().map(|(_, tid)| *tid));
    }
    origins
}

impl Origin {
    fn lines(&self, tables: &Tables, width: usize) -> Lines {
        let name = |tid: &Option<Tid>| match tid.map(|tid| (tid, tables.thread_name(tid))) {
            Some((tid, Some(name))) => format!("{tid}:{name}"),
            Some((tid, None)) => tid.to_string(),
            None => "threads that ended".into(),
        };
        let mut threads: Vec<_> = self.threads.iter().take(MAX_THREADS).map(name).collect();
        let more = self.threads.len() - threads.len();
        threads.extend((more > 0).then(|| format!("{more} more")));
        let offsets: Vec<_> = self.offsets.iter().map(u8::to_string).collect();
        let plural = if offsets.len() > 1 { "s" } else { "" };
        let heading = format!("{}, offset{plural} {}", self.place, offsets.join(", "));
        let mut lines = paragraph("  ", &heading, width);
        lines.extend(paragraph("    by ", &threads.join(", "), width));
        for (share, callers) in &self.stacks {
            lines.extend(paragraph(&format!("    {share} "), callers, width));
        }
        lines
    }
}

fn callers(tables: &Tables, stack: &CallStack) -> String {
    let mut names: Vec<_> =
        (stack.frames.iter()).map(|frame| frame.function().to_string()).collect();
    if tables.display.callers.outermost_first {
        names.reverse();
        return format!("via {}", names.join(" → "));
    }
    format!("from {}", names.join(" ← "))
}
