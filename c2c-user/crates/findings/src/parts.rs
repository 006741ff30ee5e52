//! Keeps a finding's parts in its report, for as long as naming later could regroup them.

use c2c_analysis::LineEvidence;
use c2c_model::{Address, Author, NameTable, Site};
use c2c_report::{Part, Pool, Report};

use crate::binaries::BuildIds;
use crate::group::Group;
use crate::lines::frame;

/// Returns whether a debug file could add a name to the user's own code or data.
pub fn lacks_names(report: &Report, lines: &[LineEvidence]) -> bool {
    let unnamed = report.binaries.iter().filter(|it| it.unnamed.is_some() && it.build_id.is_some());
    unnamed.map(|it| Author::of(None, Some(it.path.file_name()))).any(|it| it == Author::User)
        || lines.iter().any(|it| it.line.deferred.is_some())
}

/// Returns a group's parts as a snapshot keeps them, and marks each line with its part.
pub fn keep(
    group: Group,
    lines: &mut [LineEvidence],
    names: &NameTable,
    ids: &BuildIds,
) -> Vec<Part> {
    let frame = |site: &Site| {
        let code = site.code.as_ref();
        frame(Address::default(), code, names.name(code), ids)
    };
    let parts = group.parts.into_iter().enumerate().map(|(index, part)| {
        part.listable_lines().for_each(|line| lines[line].line.part = Some(index));
        let pool =
            part.pool.map(|(class, path)| Pool { class, path: path.iter().map(frame).collect() });
        Part { pool, ..part.sum }
    });
    parts.collect()
}
