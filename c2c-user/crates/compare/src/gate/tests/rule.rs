//! Tests the gate's rule on random runs whose truth is known.

use c2c_model::Verdict::{FalseSharing, Mixed, TrueSharing, Unconfirmed};
use c2c_model::{Samples, Verdict};
use c2c_report::sample::{executable, healthy};
use c2c_report::{Blame, Executable, Report};
use fastrand::Rng;

use crate::gate::{Decision, judge};

const LIMIT: f64 = 5.0;
const NEEDED: u64 = 200;

/// One executable, with one finding.
#[derive(Clone, Debug)]
struct RandomProgram {
    counts: Executable,
    verdict: Verdict,
    /// Its samples at the finding.
    blamed: u64,
    is_accepted: bool,
}

impl RandomProgram {
    fn random(number: usize, random: &mut Rng) -> Self {
        let samples = random.choice([4, 60, 190, 210, 1000, 20_000]).unwrap();
        let mut part = |percents: &[u64]| samples * random.choice(percents).unwrap() / 100;
        let counts = Executable {
            unresolved_samples: part(&[0, 0, 0, 0, 50, 90]),
            unwatched_samples: part(&[0, 0, 0, 0, 2, 9]),
            ..executable(&format!("/bin/{number}"), samples, part(&[0, 5, 50, 100, 100, 100]))
        };
        let blamed = part(&[0, 0, 0, 2, 4, 8, 80]);
        let verdict = random.choice([FalseSharing, Mixed, TrueSharing, Unconfirmed]).unwrap();
        Self { counts, verdict, blamed, is_accepted: random.u8(..4) == 0 }
    }

    /// Returns the samples that false sharing is known to waste, and those that it may waste.
    fn waste(&self) -> (f64, f64) {
        let blamed = if self.is_accepted { 0.0 } else { self.blamed as f64 };
        match self.verdict {
            FalseSharing => (blamed, blamed),
            Mixed => (blamed / 4.0, blamed / 4.0),
            TrueSharing => (0.0, 0.0),
            Unconfirmed => (0.0, blamed),
        }
    }

    /// Returns whether the waste is over the limit. Fewer than three samples count as chance.
    fn is_over(&self, waste: f64) -> bool {
        100.0 * waste > LIMIT * self.counts.samples as f64 && waste >= 3.0
    }

    fn is_judged(&self) -> bool {
        self.counts.parallel_samples >= NEEDED.max(self.counts.samples / 10)
    }

    fn is_in_doubt(&self) -> bool {
        let (known, possible) = self.waste();
        let Executable { samples, unresolved_samples, unwatched_samples, .. } = self.counts;
        let is_unseen =
            unresolved_samples * 5 > samples * 4 || self.is_over(known + unwatched_samples as f64);
        self.is_over(possible) || self.is_judged() && is_unseen
    }
}

fn report<'a>(programs: impl Iterator<Item = &'a RandomProgram> + Clone) -> Report {
    let total = programs.clone().map(|it| it.counts.samples).sum();
    let samples = Samples { total, on_lines: total, ..Samples::default() };
    let mut run = Report { samples, executables: Vec::new(), ..healthy() };
    for RandomProgram { counts, verdict, blamed, .. } in programs {
        run.executables.push(counts.clone());
        if *blamed > 0 {
            let percent = 100.0 * *blamed as f64 / total as f64;
            run = run.with(*verdict, percent, &counts.path, &["a@read", "b@write"]);
            let blame =
                Blame { path: counts.path.clone(), samples: *blamed as f64, false_samples: None };
            run.findings.last_mut().unwrap().executables = vec![blame];
        }
    }
    run
}

fn rule(programs: &[RandomProgram]) -> Decision {
    let parallel = |wanted: fn(&&RandomProgram) -> bool| -> u64 {
        programs.iter().filter(wanted).map(|it| it.counts.parallel_samples).sum()
    };
    let is_cleared = programs.iter().any(RandomProgram::is_judged)
        && !programs.iter().any(RandomProgram::is_in_doubt)
        && 10 * parallel(|it| !it.is_judged()) <= parallel(|_| true);
    match programs.iter().any(|it| it.is_over(it.waste().0)) {
        true => Decision::Tripped,
        false if is_cleared => Decision::Pass,
        false => Decision::Blind,
    }
}

#[test]
fn the_gate_passes_only_what_it_has_cleared() {
    let (mut random, mut decisions) = (Rng::with_seed(1), [0; 3]);
    for round in 0..3000 {
        let programs: Vec<_> =
            (0..random.usize(1..6)).map(|it| RandomProgram::random(it, &mut random)).collect();
        let (run, known) =
            (report(programs.iter()), report(programs.iter().filter(|it| it.is_accepted)));
        let judgement = judge(&run, LIMIT, Some(&known));
        assert_eq!(judgement.decision, rule(&programs), "{programs:#?}\n{judgement}");
        decisions[judgement.decision as usize] += 1;
        if round % 10 == 0 && judgement.decision == Decision::Tripped {
            assert_no_omission_passes(&run, &known);
        }
    }
    assert!(decisions.iter().all(|count| *count > 300), "{decisions:?}");
}

/// Asserts that a saved run which has lost an executable, or a finding's list of them, is refused
/// or still fails.
fn assert_no_omission_passes(run: &Report, known: &Report) {
    let reopen =
        |run: &Report| c2c_snapshot::parse(c2c_snapshot::to_string(run).unwrap().as_bytes());
    reopen(run).unwrap();
    for index in 0..run.executables.len() {
        let (mut unlisted, mut unblamed) = (run.clone(), run.clone());
        unlisted.executables.remove(index);
        unblamed.findings.get_mut(index).into_iter().for_each(|it| it.executables.clear());
        for damaged in [unlisted, unblamed].iter().filter_map(|it| reopen(it).ok()) {
            let decision = judge(&damaged, LIMIT, Some(known)).decision;
            assert_ne!(decision, Decision::Pass, "{damaged:#?}");
        }
    }
}
