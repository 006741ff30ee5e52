//! What the analysis hands on: all that a report needs, apart from names.

use std::cmp::{Ordering, Reverse};

use c2c_model::{Code, LineQuery, MemoryLine, NameBatch, Site, distinct_code};
use c2c_report::caveats::Limits;
use c2c_report::{DETAILED_FINDINGS, Instruction, Line, Part, Report};
use rustc_hash::FxHashMap;

/// A finding's listings show the code around so many of its busiest instructions.
const MAX_LISTED_INSTRUCTIONS: usize = 12;

/// What was seen of a run, and what it cost. It has no verdicts.
pub struct Evidence {
    /// The report, as far as it needs no names. If the evidence comes from a snapshot, this has the
    /// snapshot's findings too.
    pub summary: Report,
    /// The lines that the report may list. Those with most HITMs come first.
    pub lines: Vec<LineEvidence>,
    /// The costs that findings are added up from, worst first.
    pub parts: Vec<PartEvidence>,
    /// The most lines that a pool of parts may list.
    pub max_lines: usize,
    /// The instructions that lock two lines at once, each with its percentage of the CPU time.
    pub split_locks: Vec<(Site, f64)>,
    /// It is unset if the summary says already what limits it.
    pub limits: Option<Limits>,
}

/// A line that a report may list.
pub struct LineEvidence {
    pub id: MemoryLine,
    /// The time at its accesses, in any unit. It only ranks the lines.
    pub time: f64,
    /// The line as a report has it, but for its names and its verdict.
    pub line: Line,
    pub query: LineQuery,
    /// For each of the line's accesses, this is the index of its path in the query.
    pub path_indexes: Vec<u32>,
    /// Whether perf's tables need it even if it is in no finding.
    pub is_tabled: bool,
}

/// A [`Part`], with what names are to be applied to.
#[derive(Default)]
pub struct PartEvidence {
    pub sum: Part,
    /// The indexes of its worst lines, of those that have evidence of their own.
    pub lines: Vec<usize>,
    /// If it has no such line, this is its worst one, and whether any window ever confirmed that.
    pub stand_in: Option<(usize, bool)>,
    /// Each instruction that reached its lines, followed by its callers, and how often it was seen.
    pub paths: Vec<(Vec<Site>, u64)>,
    /// Unless it stands alone, these are the class and the path of its [`c2c_report::Pool`].
    pub pool: Option<(usize, Vec<Site>)>,
    /// If it comes from a snapshot, this is the index of its finding in the summary.
    pub saved_in: Option<usize>,
}

impl Evidence {
    /// Returns all the names that its report may need.
    pub fn batch(&self) -> NameBatch<'_> {
        let frames = self.lines.iter().flat_map(|it| &it.query.paths).flat_map(|it| &it.frames);
        let of_parts = self.parts.iter().flat_map(|it| &it.paths).flat_map(|(path, _)| path);
        let sites = frames.map(|(_, site)| site).chain(of_parts);
        let mut lines = Vec::from_iter(&self.lines);
        lines.sort_by(|a, b| a.worst_first(b));
        // Several parts may turn out to be one finding, so more are disassembled than are listed.
        let busiest = self.parts.iter().flat_map(|part| {
            busiest_instructions(part.listable_lines().map(|index| &self.lines[index]))
        });
        let listed = busiest.map(|(code, _)| code);
        NameBatch {
            code: distinct_code(sites.chain(self.split_locks.iter().map(|(site, _)| site))),
            lines: lines.into_iter().map(|it| &it.query).collect(),
            listed: listed.take(2 * DETAILED_FINDINGS * MAX_LISTED_INSTRUCTIONS).collect(),
        }
    }
}

impl PartEvidence {
    /// Returns the indexes of the lines that a finding may list for it.
    pub fn listable_lines(&self) -> impl Iterator<Item = usize> {
        self.lines.iter().copied().chain(self.stand_in.map(|(index, _)| index))
    }
}

impl LineEvidence {
    pub fn worst_first(&self, other: &Self) -> Ordering {
        let by_hitms = other.line.evidence.transfers.cmp(&self.line.evidence.transfers);
        other.time.total_cmp(&self.time).then(by_hitms).then(self.id.cmp(&other.id))
    }
}

/// Returns the busiest instructions on some lines, each with its counts alone.
pub fn busiest_instructions<'a>(
    lines: impl Iterator<Item = &'a LineEvidence>,
) -> Vec<(&'a Code, Instruction)> {
    let mut sites = FxHashMap::<&Site, Instruction>::default();
    for LineEvidence { line, query, path_indexes, .. } in lines {
        for (access, index) in line.accesses.iter().zip(path_indexes) {
            let sum = sites.entry(&query.paths[*index as usize].frames[0].1).or_default();
            sum.watch_hits += access.watch_hits;
            match &access.hardware {
                None => sum.timer_samples += access.samples,
                Some(hardware) => {
                    sum.hardware_samples += access.samples;
                    sum.transfers += hardware.counters.transfers().min(access.samples);
                }
            }
        }
    }
    let mut sites = Vec::from_iter(sites);
    sites.sort_by_key(|(site, sum)| (Reverse(sum.counts()), site.serial()));
    let known = sites.into_iter().filter_map(|(site, sum)| Some((site.code.as_ref()?, sum)));
    known.take(MAX_LISTED_INSTRUCTIONS).collect()
}
