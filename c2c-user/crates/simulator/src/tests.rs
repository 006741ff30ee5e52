use std::time::Duration;

use c2c_analysis::Profile;
use c2c_compare::gate::{self, Decision};
use c2c_model::Distance::{Further, SameCache, SameCore};
use c2c_model::Verdict::{FalseSharing, TrueSharing};
use c2c_model::{Cpu, LineSize, Observation, Visit};

use crate::coherence::{Coherence, LineRequest};
use crate::machine::{CpuTopology, Machines, SimSetup};
use crate::program::SimProgram;
use crate::scenario::Scenario;
use crate::score::{Fault, error, faults};
use crate::trial::{self, SimTrial, TrialPlan, unnamed_report};

const PLAN: TrialPlan = TrialPlan { length: Duration::from_secs(2), seed: 1 };

fn machines() -> Machines {
    Machines::read(&crate::data().join("machines.toml")).unwrap()
}

fn topology(cpus: u16) -> CpuTopology {
    machines().topology(cpus).unwrap()
}

fn program(name: &str, topology: CpuTopology) -> SimProgram {
    SimProgram::new(&crate::scenarios(&[name.into()]).unwrap()[0], topology).unwrap()
}

fn observed(
    program: &SimProgram,
    setup: &SimSetup,
    plan: TrialPlan,
) -> (SimTrial, Vec<Observation>) {
    let mut observations = Vec::new();
    (
        trial::run(program, setup, plan, &mut |it| observations.push(it.clone())).unwrap(),
        observations,
    )
}

fn in_a_vm(name: &str, topology: CpuTopology) -> SimTrial {
    observed(&program(name, topology), &machines().setups[0], PLAN).0
}

fn visits(observations: &[Observation]) -> impl Iterator<Item = &Visit> {
    observations.iter().flat_map(|observation| match observation {
        Observation::Batch(batch) => &batch.visits[..],
        _ => &[],
    })
}

#[test]
fn a_transfer_is_false_if_no_other_cpu_used_its_bytes() {
    let topology = topology(128);
    let mut line = Coherence::new(topology);
    let mut time = 0.0;
    let mut access = |cpu, offset, writes| {
        time += 1000.0;
        let transfer = line.access(time, LineRequest { cpu: Cpu(cpu), offset, writes });
        transfer.map(|it| (it.distance, it.is_false, it.was_modified, it.arrival - time))
    };
    assert_eq!([access(0, 0, true), access(0, 0, false)], [None; 2]);
    assert_eq!(access(1, 8, true), Some((SameCache, true, true, topology.local_ns)));
    assert_eq!(access(32, 8, false), Some((Further, false, true, topology.remote_ns)));
    assert_eq!([access(1, 8, false), access(32, 8, false)], [None; 2]);
    assert_eq!(access(65, 16, true), Some((SameCore, true, false, topology.sibling_ns)));
}

#[test]
fn every_scenario_fits_its_machines() {
    for scenario in crate::scenarios(&[]).unwrap() {
        for &cpus in &scenario.cpus {
            let threads = SimProgram::new(&scenario, topology(cpus)).unwrap().threads.len();
            assert!(threads >= 2, "{} on {cpus}", scenario.name);
        }
    }
}

#[test]
fn two_cpus_give_the_verdicts_of_the_real_workloads() {
    for (name, verdict) in [
        ("pair", Some(FalseSharing)),
        ("silent-writer", Some(FalseSharing)),
        ("histogram", Some(FalseSharing)),
        ("one-counter", Some(TrueSharing)),
        ("padded-counters", None),
        ("read-only", None),
        ("barrier-phases", None),
        ("handoff", None),
        ("reused-stacks", None),
        ("occasional-reader", None),
        ("private-copies", None),
        ("forked-workers", None),
        ("spinning-phases", None),
    ] {
        let SimTrial { truth, report } = in_a_vm(name, topology(2));
        assert!(report.blind.is_none() && report.samples.on_lines > 0, "{name}");
        let found = report.findings.first().map(|finding| finding.verdict);
        assert_eq!((truth.verdict, found), (verdict, verdict), "{name}");
    }
}

#[test]
fn the_waste_is_near_the_truth_and_has_an_interval_that_holds_it() {
    for name in ["pair", "plain-counters", "silent-writer", "histogram", "one-counter"] {
        let (points, holds) = error(&in_a_vm(name, topology(2))).unwrap();
        assert!(points < 10.0 && holds, "{name} is off by {points}");
    }
}

#[test]
fn a_split_lock_is_named_though_nothing_is_shared() {
    let notes = |name| in_a_vm(name, topology(2)).report.notes.first().map(|note| note.to_string());
    assert!(notes("split-lock").unwrap().starts_with("A split lock takes"));
    assert_eq!(notes("padded-counters"), None);
}

#[test]
fn two_threads_of_many_are_found_with_how_far_their_line_travels() {
    let two_sockets = CpuTopology { sockets: 2, cores_per_socket: 4, ..topology(16) };
    for (name, distance) in [("pair-on-siblings", SameCore), ("pair-on-sockets", Further)] {
        let finding = in_a_vm(name, two_sockets).report.findings.remove(0);
        assert_eq!((finding.verdict, finding.distance), (FalseSharing, Some(distance)));
    }
}

#[test]
fn the_gate_clears_a_clean_program_on_any_machine_but_not_without_its_windows() {
    let decision = |trial: &SimTrial| gate::judge(&trial.report, 5.0, None).decision;
    for (name, cpus) in [("half-busy", 2), ("half-busy", 128), ("padded-counters", 128)] {
        assert_eq!(decision(&in_a_vm(name, topology(cpus))), Decision::Pass, "{name} on {cpus}");
    }
    let (topology, setup) = (topology(2), &machines().setups[0]);
    let (mut trial, observations) = observed(&program("silent-writer", topology), setup, PLAN);
    let run = trial::describe(topology, setup);
    let mut profile = Profile::new(&run);
    for mut observation in observations {
        if let Observation::Batch(batch) = &mut observation {
            batch.visits.clear();
        }
        profile.observe(&observation);
    }
    profile.finish();
    trial.report = unnamed_report(&profile, &run);
    assert_eq!(decision(&trial), Decision::Blind);
}

#[test]
fn half_a_second_is_enough_for_a_verdict() {
    let plan = TrialPlan { length: Duration::from_millis(500), ..PLAN };
    let (trial, _) = observed(&program("pair", topology(2)), &machines().setups[0], plan);
    assert_eq!(trial.report.findings[0].verdict, FalseSharing);
}

#[test]
fn a_suspect_among_hundreds_of_busy_lines_is_watched_at_once() {
    let program = program("pair", topology(512));
    for seed in 1..=4 {
        // Just long enough for the first samples to be counted, and for one step after that.
        let plan = TrialPlan { length: Duration::from_millis(70), seed };
        let (trial, _) = observed(&program, &machines().setups[0], plan);
        assert_eq!(trial.report.findings[0].verdict, FalseSharing, "seed {seed}");
    }
}

#[test]
fn a_seed_decides_everything_and_observations_make_the_same_snapshot_again() {
    let program = program("histogram", topology(16));
    for setup in machines().setups.iter().filter(|it| it.line_bytes.is_none() && !it.exclusives) {
        let (trial, observations) = observed(&program, setup, PLAN);
        assert!(!trial.report.findings.is_empty());
        assert!(observed(&program, setup, PLAN).1 == observations, "{}", setup.name);
        let run = trial::describe(program.topology, setup);
        let mut profile = Profile::new(&run);
        observations.iter().for_each(|observation| profile.observe(observation));
        profile.finish();
        assert!(unnamed_report(&profile, &run) == trial.report, "{}", setup.name);
    }
    let samples = |seed| observed(&program, &machines().setups[0], TrialPlan { seed, ..PLAN }).1;
    assert!(samples(1) != samples(2));
}

#[test]
fn windows_show_trap_costs_hit_limits_and_arming_delays() {
    for setup in &machines().setups[..2] {
        let (_, observations) = observed(&program("one-counter", topology(16)), setup, PLAN);
        let window = visits(&observations).flat_map(|visit| &visit.windows).last().unwrap();
        let armed: Vec<_> = window.armed.iter().map(|armed| armed.time.0 as f64).collect();
        assert!((armed[15] - armed[0] - 15.0 * setup.arm_ns).abs() <= 1.0);
        let own: Vec<_> = window.hits.iter().filter(|hit| hit.tid == window.hits[0].tid).collect();
        assert_eq!(own.len(), usize::from(window.armed[0].hit_limit));
        assert!(4.0 * own.len() as f64 * setup.trap_ns < 1e6, "a thread loses under 1 ms");
        // Slow traps must stop sooner than that, but quick ones outlast all the arming.
        let partner = window.armed[if setup.trap_ns < 2000.0 { 15 } else { 8 }].time;
        assert!(own.iter().filter(|hit| hit.time > partner).count() >= 5, "{}", setup.name);
        assert!(
            own.windows(2).all(|it| (it[1].time.0 - it[0].time.0) as f64 > 0.9 * setup.trap_ns)
        );
    }
}

#[test]
fn the_partner_on_every_line_loses_no_more_to_traps_than_its_own_budget() {
    let text = "cpus = [128]
        [[threads]]
        count = 1
        steps = [{ op = 'atomic', at = 8, walk = { order = 'random', count = 63, stride = 64 } }]
        [[threads]]
        count = 63
        steps = [{ work_ns = 8, op = 'atomic', per_thread = 64 }]";
    let program = SimProgram::new(&toml::from_str(text).unwrap(), topology(128)).unwrap();
    let setup = &machines().setups[0];
    let (trial, observations) = observed(&program, setup, PLAN);
    assert_eq!(trial.report.findings[0].verdict, FalseSharing);
    let hits = visits(&observations).flat_map(|visit| &visit.windows).flat_map(|it| &it.hits);
    let lost_ms = hits.filter(|hit| hit.cpu == Cpu(0)).count() as f64 * setup.trap_ns / 1e6;
    // The burst, the reserve, two seconds' refill and one last window.
    assert!(lost_ms < 42.0, "it lost {lost_ms} ms");
}

#[test]
fn bytes_a_line_apart_share_a_longer_line() {
    let text = "cpus = [2]\n[[threads]]\nsteps = [{ work_ns = 8, op = 'atomic', per_thread = 64 }]";
    let scenario: Scenario = toml::from_str(text).unwrap();
    for (line_bytes, verdict) in
        [(LineSize::default(), None), (LineSize::LONGEST, Some(FalseSharing))]
    {
        let program =
            SimProgram::new(&scenario, CpuTopology { line_bytes, ..topology(2) }).unwrap();
        let SimTrial { truth, report } = observed(&program, &machines().setups[0], PLAN).0;
        assert_eq!(
            (truth.verdict, report.findings.first().map(|it| it.verdict)),
            (verdict, verdict)
        );
    }
}

#[test]
fn findings_that_do_not_match_the_truth_are_marked() {
    let [guilty, shared, clean] =
        ["pair", "one-counter", "padded-counters"].map(|it| in_a_vm(it, topology(2)));
    let marks = |real: &SimTrial, seen: &SimTrial| {
        faults(&SimTrial { truth: real.truth, report: seen.report.clone() })
    };
    assert!([&guilty, &shared, &clean].iter().all(|trial| marks(trial, trial).is_empty()));
    assert_eq!(marks(&guilty, &clean), [Fault::Missed, Fault::Passed]);
    assert_eq!(marks(&guilty, &shared), [Fault::Wrong, Fault::Passed]);
    assert_eq!(marks(&clean, &guilty), [Fault::Blamed]);
    assert_eq!(marks(&shared, &clean), [Fault::Missed]);
}

fn on_arm(scenario: &Scenario, setup: &SimSetup) -> (SimTrial, Vec<Observation>) {
    observed(&SimProgram::under(setup, scenario, topology(2)).unwrap(), setup, PLAN)
}

#[test]
fn late_samples_long_lines_and_exclusives_change_no_verdict() {
    let names = ["pair", "silent-writer", "one-counter", "padded-counters", "barrier-phases"];
    for scenario in crate::scenarios(&names.map(Into::into)).unwrap() {
        for setup in machines().setups.iter().filter(|setup| setup.lands_late) {
            let (trial, name) = (on_arm(&scenario, setup).0, (&scenario.name, &setup.name));
            let found = trial.report.findings.first().map(|finding| finding.verdict);
            assert!(found == trial.truth.verdict && trial.report.blind.is_none(), "{name:?}");
            assert!(error(&trial).is_none_or(|(points, holds)| points < 10.0 && holds), "{name:?}");
        }
    }
}

#[test]
fn a_window_watches_as_many_words_as_there_are_watchpoints() {
    let scenario = &crate::scenarios(&["pair".into()]).unwrap()[0];
    for watchpoints in [2, 6, 16] {
        let setup = SimSetup {
            watchpoints,
            line_bytes: Some(LineSize::LONGEST),
            ..machines().setups.remove(0)
        };
        let (trial, observations) = on_arm(scenario, &setup);
        let mut windows = visits(&observations).flat_map(|visit| &visit.windows);
        assert_eq!(windows.next().unwrap().traps.len(), watchpoints);
        assert_eq!(trial.report.findings[0].verdict, FalseSharing);
    }
}
