//! Chooses the Pareto's rows whose callers are shown. A finding's many rows mostly repeat a few
//! stacks.

use std::cmp::Reverse;
use std::io::{self, Write};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{AccessRow, CallStack, LineRow, Tables};

/// The rows of text that one finding's callers may take, unless its first row needs more.
const ROWS_PER_FINDING: usize = 40;
const MAX_FRAMES: usize = 8;
const MARGIN: usize = 24;

/// The rows of the Pareto whose callers are shown.
pub struct ShownCallers<'a> {
    tables: &'a Tables,
    /// Each is the index of its line, and its index in that line.
    rows: FxHashSet<(usize, usize)>,
    pub leaves_some_out: bool,
}

impl<'a> ShownCallers<'a> {
    pub fn new(tables: &'a Tables) -> Self {
        let mut findings = FxHashMap::<_, Vec<_>>::default();
        for line in &tables.lines {
            let rows = line.accesses.iter().enumerate().filter(|(_, row)| !row.stacks.is_empty());
            let own = findings.entry(line.finding.ok_or(line.index)).or_default();
            own.extend(rows.map(|(index, row)| ((line.index, index), row)));
        }
        let mut chosen = Self { tables, rows: FxHashSet::default(), leaves_some_out: false };
        findings.into_values().for_each(|rows| chosen.choose(rows));
        chosen
    }

    fn choose(&mut self, mut rows: Vec<((usize, usize), &AccessRow)>) {
        let length = |row: &AccessRow| {
            row.stacks.iter().map(|it| it.frames.len().min(MAX_FRAMES + 1)).sum::<usize>()
        };
        let shows_all = self.tables.display.show_all;
        let is_short = rows.iter().map(|(_, row)| length(row)).sum::<usize>() <= ROWS_PER_FINDING;
        let rank = self.tables.rank;
        rows.sort_by_key(|(_, AccessRow { totals, .. })| {
            Reverse((rank.count(&totals.counters), totals.timer_samples, totals.watch_hits))
        });
        let (mut used, mut seen) = (0, FxHashSet::default());
        for (place, row) in rows {
            let is_new = seen.insert((&row.function, row.stacks.first().map(|it| &it.frames)));
            let has_room = used == 0 || used + length(row) <= ROWS_PER_FINDING;
            if shows_all || is_short || is_new && has_room {
                used += length(row);
                self.rows.insert(place);
                self.leaves_some_out |=
                    row.stacks.iter().any(|it| self.depth(it) < it.frames.len());
            } else {
                self.leaves_some_out = true;
            }
        }
    }

    fn depth(&self, stack: &CallStack) -> usize {
        match stack.frames.len() {
            all if self.tables.display.show_all || all <= MAX_FRAMES + 1 => all,
            _ => MAX_FRAMES,
        }
    }

    pub fn write(&self, line: &LineRow, row: usize, out: &mut dyn Write) -> io::Result<()> {
        let row = line.accesses.get(row).filter(|_| self.rows.contains(&(line.index, row)));
        // Stacks that differ only in what is left out would read as repeats.
        let mut stacks: Vec<(Vec<String>, f64)> = Vec::new();
        for stack in row.iter().flat_map(|row| &row.stacks) {
            let names = self.names(stack);
            match stacks.iter_mut().find(|(its, _)| *its == names) {
                Some((_, percent)) => *percent += stack.percent,
                None => stacks.push((names, stack.percent)),
            }
        }
        let link = if self.tables.display.callers.outermost_first { "via" } else { "from" };
        for (names, percent) in stacks {
            let mut share = format!("{percent:.1}% {link}");
            for name in names {
                writeln!(out, "{:>MARGIN$} {name}", std::mem::take(&mut share))?;
            }
        }
        Ok(())
    }

    fn names(&self, stack: &CallStack) -> Vec<String> {
        let display = &self.tables.display;
        let (shown, further) = stack.frames.split_at(self.depth(stack));
        let names = shown.iter().map(|frame| {
            let source = frame.source.as_ref().filter(|_| !display.no_source);
            let source = source.map(|source| format!("  {source}")).unwrap_or_default();
            let room = display.width().saturating_sub(MARGIN + 1 + source.len()).max(MARGIN);
            display.fit(&frame.function(), room) + &source
        });
        let mut names = Vec::from_iter(names.chain((!further.is_empty()).then(|| "...".into())));
        if display.callers.outermost_first {
            names.reverse();
        }
        names
    }
}
