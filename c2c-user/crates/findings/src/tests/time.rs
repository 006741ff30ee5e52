//! Runs of many seconds.

use c2c_model::Verdict::FalseSharing;

use super::*;
use c2c_analysis::RECENT_SECONDS;

fn add_second(profile: &mut Profile, mut batch: Batch) {
    let start = profile.totals().end;
    batch.time = start + Duration::from_secs(1);
    batch.visits.iter_mut().for_each(|visit| visit.time = start);
    profile.add(&batch);
    profile.end_second();
}

fn contended() -> Batch {
    second(vec![row(LINE, "Aa0", 60), row(LINE, "Ba8", 40)], visits("Aa0 Ba8"))
}

#[test]
fn samples_from_before_the_recipe_count_towards_time() {
    let early = SampleRow { sampled: Sampled::Early, ..row(0, "Aa0", 20) };
    let rows = vec![row(LINE, "Aa0", 40), row(LINE, "Ba8", 40), early];
    assert_eq!(findings(&second(rows, visits("Aa0 Ba8"))), [(FalseSharing, 100, 1)]);
}

#[test]
fn a_fixed_problem_fades_from_the_recent_seconds_but_not_from_the_totals() {
    let mut profile = Profile::new(&run());
    add_second(&mut profile, contended());
    assert_eq!(summary(&profile, &profile.recent()), [(FalseSharing, 100, 1)]);
    (0..RECENT_SECONDS).for_each(|_| add_second(&mut profile, second(vec![], vec![])));
    assert_eq!(summary(&profile, &profile.recent()), []);
    assert_eq!(summary(&profile, profile.totals()), [(FalseSharing, 100, 1)]);
}

#[test]
fn a_finding_stays_in_the_recent_seconds_between_its_windows() {
    let of_array = || (0..100).map(|index| row(LINE + 64 * index, "Aa0", 1)).collect();
    for rows in [contended().rows, second(of_array(), vec![]).rows] {
        let batch = |visits| Batch { rows: rows.clone(), visits, ..contended() };
        let mut profile = Profile::new(&run());
        add_second(&mut profile, batch(visits("Aa0 Ba8")));
        (0..RECENT_SECONDS).for_each(|_| add_second(&mut profile, batch(vec![])));
        let found = summary(&profile, &profile.recent());
        let expected = (FalseSharing, 100 * RECENT_SECONDS as u64);
        assert_eq!(Vec::from_iter(found.iter().map(|it| (it.0, it.1))), [expected]);
    }
}

#[test]
fn an_incident_is_charged_for_its_own_seconds_and_keeps_that_charge() {
    let phase = |rows, script, line| {
        let visits = visits(script).into_iter();
        second(
            rows,
            visits
                .map(|it| Visit { activity: Activity { line, instruction: line }, ..it })
                .collect(),
        )
    };
    let mut profile = Profile::new(&run());
    for index in 0..20 {
        let batch = match index {
            5 | 6 => phase(vec![row(LINE, "Aa0", 400), row(LINE, "Ba8", 400)], "Aa0 Ba8", 2.0),
            _ => phase(vec![row(LINE, "Aa0", 400)], "Aa0", 1.0),
        };
        add_second(&mut profile, batch);
    }
    assert_eq!(summary(&profile, profile.totals()), [(FalseSharing, 1600, 1)]);
}

#[test]
fn a_slower_timer_changes_no_share_of_the_time() {
    let wastes = [1, 4].map(|periods: u8| {
        let mut profile = Profile::new(&run());
        add_second(&mut profile, contended());
        profile.observe(&Observation::Paced(Pace(periods.try_into().unwrap())));
        let mut quiet = second(vec![], vec![]);
        quiet.rows.iter_mut().for_each(|row| row.count /= u64::from(periods));
        quiet.timer_samples.total /= u64::from(periods);
        add_second(&mut profile, quiet);
        waste(&profile)
    });
    assert!(wastes[0] > 1.0 && (wastes[0] - wastes[1]).abs() < 1e-9, "{wastes:?}");
}

#[test]
fn seconds_from_before_the_first_window_are_judged_by_it() {
    let mut profile = Profile::new(&run());
    add_second(&mut profile, Batch { visits: Vec::new(), ..contended() });
    add_second(&mut profile, contended());
    assert_eq!(summary(&profile, profile.totals()), [(FalseSharing, 200, 1)]);
}

#[test]
fn dropping_cold_lines_and_their_histories_changes_no_finding() {
    let mut profile = Profile::new(&run());
    let rows = (0..50_000).map(|index| row(LINE + 64 * index, "Aa0", 1)).collect();
    add_second(&mut profile, second(rows, visits("Aa0 Ba8")));
    assert!(profile.totals().lines.len() < 10_000);
    add_second(&mut profile, many_other_visits());
    let found = summary(&profile, profile.totals());
    assert_eq!(Vec::from_iter(found.iter().map(|it| (it.0, it.1))), [(FalseSharing, 50_000)]);
}

/// Returns each finding's wasted CPUs in each step, and the seconds in a step.
fn timeline(profile: &Profile, tally: &SampleTally) -> (Vec<Vec<f64>>, u64) {
    let Report { findings, timeline, .. } = report(profile, tally);
    let costs = findings.iter().flat_map(|it| &it.timeline).map(|it| it.steps().to_vec());
    (costs.collect(), timeline.unwrap().ends_s[0] as u64)
}

#[test]
fn the_timeline_has_the_whole_run_in_few_steps_whichever_part_is_judged() {
    let of_array = || (0..100).map(|index| row(LINE + 64 * index, "Aa0", 1)).collect();
    for rows in [contended().rows, second(of_array(), vec![]).rows] {
        let mut profile = Profile::new(&run());
        (0..640).for_each(|_| add_second(&mut profile, second(vec![], vec![])));
        (0..160)
            .for_each(|_| add_second(&mut profile, Batch { rows: rows.clone(), ..contended() }));
        let wasted_seconds =
            waste(&profile) / 100.0 * report(&profile, profile.totals()).cpu_seconds();
        for tally in [profile.totals(), &profile.recent()] {
            let (costs, step) = timeline(&profile, tally);
            assert_eq!((costs.len(), costs[0].len(), step), (1, 100, 8));
            assert_eq!(costs[0].iter().position(|cost| *cost > 0.0), Some(640 / 8));
            assert!(
                (8.0 * costs[0].iter().sum::<f64>() / wasted_seconds - 1.0).abs() < 0.01,
                "{costs:?}"
            );
        }
    }
}

#[test]
fn two_locks_at_one_instruction_keep_their_own_timelines() {
    let on = |line| {
        let visits = vec![visit(line, hits(line, "Aa0 Ba8", 10)); 3];
        second(vec![row(line, "Aa0", 60), row(line, "Ba8", 40)], visits)
    };
    let mut profile = Profile::new(&run());
    [LINE, LINE, 2 * LINE].into_iter().for_each(|line| add_second(&mut profile, on(line)));
    let is_on = |costs: &Vec<f64>| Vec::from_iter(costs.iter().map(|cost| *cost > 0.0));
    let (costs, _) = timeline(&profile, profile.totals());
    assert_eq!(
        Vec::from_iter(costs.iter().map(is_on)),
        [[true, true, false], [false, false, true]]
    );
}
