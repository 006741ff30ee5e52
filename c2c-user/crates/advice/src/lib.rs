//! What to do about a finding, in the terms of its cause and its language.
//!
//! This crate is private to c2c-live, and its interface may change in any release.

mod cause;
mod dialect;
mod drafts;
mod loops;
mod parts;
mod plan;
mod rearrange;
mod sentences;
mod share_less;
#[cfg(test)]
mod tests;
mod writes;

use std::collections::BTreeSet;

use c2c_model::{ContainerKind, LineSize, Location, Verdict, prose_list};
use dialect::Dialect;
use parts::{Part, Parts};

use c2c_report::rounded;
use c2c_report::{Access, Cure, Finding, Line, Remedy, Storage};

/// A finding's worst lines say all there is to say.
const MAX_LINES: usize = 8;

const CONFIRM: &str = "To confirm it, profile for longer, with watchpoints on and no debugger \
                       attached, while its threads run on different CPUs. Or pad it, and compare \
                       the two runs with `c2c-live diff`.";

const IN_JVM: &str = "This line is the JVM's own metadata, so no change to your classes moves it. \
                      A method's profile is written only until the method is fully compiled: \
                      profile after warm-up. For the card table, try -XX:+UseCondCardMark. For a \
                      class's record, cast or test an object against fewer interfaces in hot \
                      code, or use JDK 23 or later.";

const IN_OPENMP: &str = "This line is OpenMP's own, so no padding of yours moves it: a barrier, a \
                         critical section, the counter that deals out iterations, or the \
                         variables that are handed to a parallel region. Give each region more \
                         work, add nowait where no barrier is needed, use a reduction in place of \
                         critical, and give schedule(dynamic) a larger chunk.";

/// All that advice is drawn from.
struct Case<'a> {
    finding: &'a Finding,
    /// Worst first, and never empty.
    lines: Vec<Parts<'a>>,
    size: LineSize,
    dialect: Dialect,
}

/// Gives a finding its cures. `lines` are the finding's, worst first.
pub fn advise(finding: &mut Finding, lines: &[Line], size: LineSize) {
    let parts: Vec<_> = lines.iter().take(MAX_LINES).map(Parts::of).collect();
    let dialect = parts.first().map(|worst| Dialect::of(worst.line, size));
    let case = dialect.map(|dialect| Case { finding, lines: parts, size, dialect });
    (finding.cures, finding.declared) =
        case.map(|it| (it.cures(), it.declared())).unwrap_or_default();
    let texts: Vec<_> = finding.cures.iter().map(|cure| &*cure.text).collect();
    finding.advice = (!texts.is_empty()).then(|| texts.join(" ").into());
}

impl<'a> Case<'a> {
    fn cures(&self) -> Vec<Cure> {
        let verdict = self.finding.verdict;
        if verdict == Verdict::Unconfirmed {
            return vec![Cure::new(Remedy::Confirm, CONFIRM)];
        } else if self.worst().line.in_runtime {
            return vec![Cure::new(Remedy::TuneRuntime, IN_JVM)];
        } else if self.is_in_openmp_runtime() {
            return vec![Cure::new(Remedy::TuneRuntime, IN_OPENMP)];
        }
        let all = self.finding.waste_percent.map(|waste| waste.estimate);
        let removable = self.finding.false_percent.filter(|_| all.is_some());
        let rest = all.zip(removable).map(|(all, part)| rounded((all - part).max(0.0)));
        let mut layouts = match verdict {
            Verdict::TrueSharing => Vec::new(),
            _ => rearrange::cures(self),
        };
        layouts.iter_mut().for_each(|cure| cure.saves_percent = removable);
        let sharing = (verdict != Verdict::FalseSharing).then(|| share_less::cure(self));

        // A line that nobody writes is not contended, whatever its layout.
        let needless = writes::silent(self).or_else(|| sharing.clone()?.ending_all_writes());
        let (first, link, then) = match (needless, sharing.map(|it| it.cure)) {
            (Some(cure), _) | (None, Some(cure)) if verdict == Verdict::TrueSharing => {
                (vec![cure.saving(all).after("Padding will not help: ")], "", Vec::new())
            }
            (Some(cure), _) => {
                (vec![cure.saving(all)], "Failing that, ", Vec::from_iter(layouts.pop()))
            }
            // Sharing a loop out better ends both kinds.
            (None, Some(cure)) if layouts.first().is_some_and(|it| it.remedy == cure.remedy) => {
                (layouts.into_iter().map(|cure| cure.saving(all)).collect(), "", Vec::new())
            }
            (None, None) => (layouts, "", Vec::from_iter(writes::unread(self))),
            (None, Some(cure)) if rest > removable => {
                let cure = cure.saving(rest).after("Most of the waste is true sharing: ");
                (vec![cure], "Padding removes the rest. ", layouts)
            }
            (None, Some(cure)) => (layouts, "The rest is true sharing: ", vec![cure.saving(rest)]),
        };
        let linked = |cures: Vec<Cure>, link| {
            let links = std::iter::once(link).chain(std::iter::repeat("Or pad it. "));
            cures.into_iter().zip(links).map(|(cure, link)| cure.after(link))
        };
        linked(first, "").chain(linked(then, link)).collect()
    }

    fn declared(&self) -> Option<Location> {
        self.parts().filter(|part| part.is_written()).find_map(|part| {
            part.holders().iter().rev().find_map(|holder| match &holder.shape {
                ContainerKind::Variable { declaration, .. } => declaration.location.clone(),
                _ => parts::record(part.line, holder)
                    .and_then(|(of, at)| of.members[at].declaration.location.clone()),
            })
        })
    }

    fn worst(&self) -> &Parts<'a> {
        &self.lines[0]
    }

    fn parts(&self) -> impl Iterator<Item = &Part<'a>> {
        self.lines.iter().flat_map(|line| &line.parts)
    }

    fn accesses(&self) -> impl Iterator<Item = &'a Access> {
        self.lines.iter().flat_map(|parts| &parts.line.accesses)
    }

    /// A region's variables are in a struct on the stack of the thread that starts it.
    fn is_in_openmp_runtime(&self) -> bool {
        let is_own = |access: &Access| {
            let file = access.called().next().map_or(&access.object_file, |it| &it.object_file);
            parts::is_openmp_runtime(file) && !(access.in_lock && access.field.is_some())
        };
        let writes = || self.accesses().filter(|access| access.writes());
        let writers = BTreeSet::from_iter(writes().map(|access| access.tid)).len();
        writers > 0 && writes().all(is_own)
            || writers == 1 && self.worst().line.storage == Storage::Stack && self.is_openmp()
    }

    /// By the names that compilers give a parallel region, and by its runtime's file.
    fn is_openmp(&self) -> bool {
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

/// Such as "`a`, `b` and `c`".
fn list<T: std::fmt::Display>(names: impl IntoIterator<Item = T>) -> String {
    prose_list(names.into_iter().map(|name| format!("`{name}`"))).unwrap_or_default()
}
