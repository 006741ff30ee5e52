//! The finding that is being advised on, and the questions that all kinds of advice ask of it.

use std::collections::BTreeSet;

use c2c_model::{ContainerKind, LineSize, Location};
use c2c_report::{Access, Finding, Storage};

use super::dialect::Dialect;
use super::parts::{self, LinePart, LineParts};

/// A finding, with all that its advice is drawn from.
pub struct Facts<'a> {
    pub finding: &'a Finding,
    /// The lines are worst first, and there is at least one.
    pub lines: Vec<LineParts<'a>>,
    pub size: LineSize,
    pub dialect: Dialect,
}

impl<'a> Facts<'a> {
    /// Returns where the busiest written member or variable is declared.
    pub fn declared(&self) -> Option<Location> {
        self.parts().filter(|part| part.is_written()).find_map(|part| {
            part.holders().iter().rev().find_map(|holder| match &holder.shape {
                ContainerKind::Variable { declaration, .. } => declaration.location.clone(),
                _ => parts::record(part.line, holder)
                    .and_then(|(of, at)| of.members[at].declaration.location.clone()),
            })
        })
    }

    pub fn worst(&self) -> &LineParts<'a> {
        &self.lines[0]
    }

    pub fn parts(&self) -> impl Iterator<Item = &LinePart<'a>> {
        self.lines.iter().flat_map(|line| &line.parts)
    }

    pub fn accesses(&self) -> impl Iterator<Item = &'a Access> {
        self.lines.iter().flat_map(|parts| &parts.line.accesses)
    }

    /// Returns whether the data is OpenMP's own. That includes the variables of a parallel region,
    /// which are in a struct on the stack of the thread that starts it.
    pub fn is_in_openmp_runtime(&self) -> bool {
        let is_own = |access: &Access| {
            let file = access.called().next().map_or(&access.object_file, |it| &it.object_file);
            parts::is_openmp_runtime(file) && !(access.in_lock && access.field.is_some())
        };
        let writes = || self.accesses().filter(|access| access.writes());
        let writers = BTreeSet::from_iter(writes().map(|access| access.tid)).len();
        writers > 0 && writes().all(is_own)
            || writers == 1 && self.worst().line.storage == Storage::Stack && self.is_openmp()
    }

    /// Returns whether any access is made under OpenMP. That shows in the names that compilers give
    /// a parallel region, and in the file name of the runtime.
    pub fn is_openmp(&self) -> bool {
        self.accesses().any(|access| {
            let callers = access.callers.iter().flat_map(|all| all.iter()).chain(access.called());
            let mut frames = callers.map(|it| (&it.symbol, &it.object_file));
            let is_region =
                |name: &str| name.contains("._omp_fn.") || name.contains("omp_outlined");
            let is_its = |(symbol, file): (&Option<_>, &Option<_>)| {
                parts::is_openmp_runtime(file) || symbol.as_deref().is_some_and(is_region)
            };
            is_its((&access.symbol, &access.object_file))
                || frames.any(is_its)
                || access.inlined_into.iter().any(|name| is_region(name))
        })
    }
}
