//! Works out what to do about a finding, in the terms of its cause and its language.
//!
//! [`advise`] gives a finding its cures. False sharing gets a new layout, with drafts of the
//! changed declarations. True sharing gets advice that depends on what the shared bytes are used
//! for.
//!
//! This crate is private to c2c-live, and its interface may change in any release.

mod conflict;
mod dialect;
mod drafts;
mod facts;
mod loops;
mod parts;
mod plan;
mod rearrange;
mod relayout;
mod sentences;
mod share_less;
#[cfg(test)]
mod tests;
mod writes;

use c2c_model::{LineSize, Verdict};
use c2c_report::{Cure, Finding, Line, Remedy, rounded};
use dialect::Dialect;
use facts::Facts;
use parts::LineParts;

/// Advice is drawn from only this many of a finding's worst lines.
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

/// Gives a finding its cures. `lines` are the finding's, worst first.
pub fn advise(finding: &mut Finding, lines: &[Line], size: LineSize) {
    let parts: Vec<_> = lines.iter().take(MAX_LINES).map(LineParts::of).collect();
    let dialect = parts.first().map(|worst| Dialect::of(worst.line, size));
    let facts = dialect.map(|dialect| Facts { finding, lines: parts, size, dialect });
    (finding.cures, finding.declared) =
        facts.map(|it| (cures(&it), it.declared())).unwrap_or_default();
    let texts: Vec<_> = finding.cures.iter().map(|cure| &*cure.text).collect();
    finding.advice = (!texts.is_empty()).then(|| texts.join(" ").into());
}

/// Returns a finding's cures, in the order in which to try them.
fn cures(facts: &Facts) -> Vec<Cure> {
    let verdict = facts.finding.verdict;
    if verdict == Verdict::Unconfirmed {
        return vec![Cure::new(Remedy::Confirm, CONFIRM)];
    } else if facts.worst().line.in_runtime {
        return vec![Cure::new(Remedy::TuneRuntime, IN_JVM)];
    } else if facts.is_in_openmp_runtime() {
        return vec![Cure::new(Remedy::TuneRuntime, IN_OPENMP)];
    }
    let all = facts.finding.waste_percent.map(|waste| waste.estimate);
    let removable = facts.finding.false_percent.filter(|_| all.is_some());
    let rest = all.zip(removable).map(|(all, part)| rounded((all - part).max(0.0)));
    let mut layouts = match verdict {
        Verdict::TrueSharing => Vec::new(),
        _ => rearrange::cures(facts),
    };
    layouts.iter_mut().for_each(|cure| cure.saves_percent = removable);
    let sharing = (verdict != Verdict::FalseSharing).then(|| share_less::cure(facts));

    // A line that nobody writes is not contended, whatever its layout.
    let ending_writes = || sharing.clone().filter(|(_, ends_writes)| *ends_writes).map(|it| it.0);
    let needless = writes::silent(facts).or_else(ending_writes);
    let (first, link, then) = match (needless, sharing.map(|it| it.0)) {
        (Some(cure), _) | (None, Some(cure)) if verdict == Verdict::TrueSharing => {
            (vec![cure.saving(all).after("Padding will not help: ")], "", Vec::new())
        }
        (Some(cure), _) => {
            (vec![cure.saving(all)], "Failing that, ", Vec::from_iter(layouts.pop()))
        }
        // Dividing a loop better among the threads ends both kinds of sharing.
        (None, Some(cure)) if layouts.first().is_some_and(|it| it.remedy == cure.remedy) => {
            (layouts.into_iter().map(|cure| cure.saving(all)).collect(), "", Vec::new())
        }
        (None, None) => (layouts, "", Vec::from_iter(writes::unread(facts))),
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
