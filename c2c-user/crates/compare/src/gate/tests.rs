mod rule;

use c2c_model::Verdict::{FalseSharing, Mixed, TrueSharing, Unconfirmed};
use c2c_model::{AccessKind, Address};
use c2c_report::sample::{PROGRAM, executable, healthy, in_a_lock, recording};
use c2c_report::{Blame, Report};

use super::{Decision, judge};

const USES: &[&str] = &["Config.mask@lookup", "Config.last_used@touch"];

fn decision(report: &Report) -> Decision {
    judge(report, 5.0, None).decision
}

fn guilty() -> Report {
    healthy().with(FalseSharing, 27.0, "config", USES)
}

#[test]
fn only_false_sharing_counts() {
    for (verdict, percent, expected) in [
        (FalseSharing, 5.0, Decision::Pass),
        (FalseSharing, 5.1, Decision::Tripped),
        (TrueSharing, 90.0, Decision::Pass),
        (Mixed, 19.0, Decision::Pass),
        (Mixed, 21.0, Decision::Tripped),
        (Unconfirmed, 4.0, Decision::Pass),
        (Unconfirmed, 6.0, Decision::Blind),
    ] {
        let report = healthy().with(verdict, percent, "config", USES);
        assert_eq!(decision(&report), expected, "{percent}% {verdict}");
    }
}

#[test]
fn findings_count_together() {
    let some = || healthy().with(FalseSharing, 3.0, "a", USES);
    assert_eq!(decision(&some().with(FalseSharing, 3.0, "b", USES)), Decision::Tripped);
    assert_eq!(decision(&some().with(Unconfirmed, 3.0, "b", USES)), Decision::Blind);
}

#[test]
fn a_compiler_in_the_same_tree_dilutes_nothing() {
    let mut report = guilty().with(Mixed, 8.0, "pool", &["Pool.limit@run", "Pool.started@run"]);
    report.samples.total += 100_500;
    report.executables.insert(0, executable("/usr/bin/cc1", 100_000, 90_000));
    report.executables.push(executable("/usr/bin/ld", 490, 0));
    report.executables.push(executable("/usr/bin/make", 10, 0));
    insta::assert_snapshot!(judge(&report, 5.0, None), @r"
    Gate: FAILED. False sharing takes over 5% of CPU time.
      /usr/bin/cc1: 0.0% false sharing (0.0 to 0.0%) in 100000 samples
      /opt/server: 29.0% false sharing (17.4 to 40.6%) in 4000 samples
        27.0% false sharing: config (Config.last_used, Config.mask) in lookup, touch
        2.0% the false part of mixed sharing: pool (Pool.limit, Pool.started) in run
      /usr/bin/ld: not judged, it hardly ran in parallel (0 of 490 samples)
      /usr/bin/make: not judged, it ran too briefly (10 of the 200 samples needed)
    ");
}

#[test]
fn a_blind_run_never_passes_and_says_why() {
    let assert_blind = |spoil: fn(&mut Report), why| {
        let mut report = healthy();
        spoil(&mut report);
        let judgement = judge(&report, 5.0, None);
        assert_eq!(judgement.decision, Decision::Blind, "{judgement}");
        assert!(judgement.to_string().contains(why), "{judgement}");
    };
    assert_eq!(decision(&healthy()), Decision::Pass);
    assert_blind(|run| *run = recording(), "Only the timer");
    assert_blind(|run| run.executables.clear(), "too few samples");
    assert_blind(|run| run.executables[0].samples = 150, "too few samples");
    assert_blind(|run| run.executables[0].parallel_samples = 300, "hardly ran in parallel");
    assert_blind(|run| run.executables[0] = executable(PROGRAM, 260, 90), "hardly ran in parallel");
    assert_blind(|run| run.executables[0].unresolved_samples = 3900, "data address");
    assert_blind(|run| run.samples.lost = 3000, "lost");
    assert_blind(|run| run.samples.on_lines = 0, "0 of 4000 samples have a data address");
    assert_blind(|run| run.executables[0].unwatched_samples = 240, "no watchpoint has cleared");
    assert_blind(|run| run.executables.push(executable("/a", 9000, 500)), "11% of the parallel");
    assert_blind(|run| run.blind = Some("One CPU.".into()), "One CPU.");
}

#[test]
fn counts_that_do_not_add_up_are_blind() {
    let samples = c2c_model::Samples { unresolved: 1, ..Default::default() };
    let damaged = Report { samples, executables: Vec::new(), ..healthy() };
    assert_eq!(decision(&damaged), Decision::Blind);
}

#[test]
fn a_program_that_chases_pointers_passes_with_a_caveat() {
    let mut report = healthy();
    report.executables[0].unresolved_samples = 2400;
    let judgement = judge(&report, 5.0, None);
    assert_eq!(judgement.decision, Decision::Pass);
    assert!(judgement.to_string().contains("2400 have no data address"), "{judgement}");
}

#[test]
fn a_serial_program_that_shares_with_another_still_trips() {
    let mut report = guilty();
    report.executables[0].parallel_samples = 0;
    assert_eq!(decision(&report), Decision::Tripped);
}

#[test]
fn acceptance_survives_new_addresses_line_numbers_and_indices() {
    let known = healthy().with(FalseSharing, 9.0, "stats", &["stats[0].n@add", "stats[1].n@add"]);
    let uses = ["stats[6].n@add.isra.0", "stats[7].n@add.isra.0"];
    let mut later = healthy().with(FalseSharing, 30.0, "stats", &uses);
    later.lines[0].address = Address(0x7f00_0000_1000);
    later.lines[0].accesses[0].source = Some("moved.c:900".into());
    assert_eq!(judge(&later, 5.0, Some(&known)).decision, Decision::Pass);
}

#[test]
fn acceptance_does_not_stretch_to_another_object_field_or_function() {
    for (object, uses) in [
        ("backup", USES),
        ("config", &["Config.mask@lookup", "Config.hits@touch"]),
        ("config", &["Config.mask@lookup", "Config.last_used@evict"]),
    ] {
        let later = healthy().with(FalseSharing, 27.0, object, uses);
        assert_eq!(judge(&later, 5.0, Some(&guilty())).decision, Decision::Tripped, "{uses:?}");
    }
    let harmless_then = healthy().with(TrueSharing, 27.0, "config", USES);
    assert_eq!(judge(&guilty(), 5.0, Some(&harmless_then)).decision, Decision::Tripped);
}

#[test]
fn types_with_a_parameter_in_common_are_different_objects() {
    let run = |object| healthy().with(FalseSharing, 27.0, object, &["@insert", "@insert"]);
    let decision = |object| judge(&run(object), 5.0, Some(&run("Map<K, V>"))).decision;
    assert_eq!(decision("Map<K, V>"), Decision::Pass);
    assert_eq!(decision("Tree<Id, V>"), Decision::Tripped);
}

#[test]
fn a_rare_access_that_the_accepted_run_missed_changes_nothing() {
    let mut later =
        healthy().with(FalseSharing, 27.0, "config", &[USES, &["Config.id@log"]].concat());
    later.lines[0].accesses[2].samples = 2;
    later.lines[0].accesses[2].watch_hits = 1;
    assert_eq!(judge(&later, 5.0, Some(&guilty())).decision, Decision::Pass);
}

#[test]
fn a_finding_without_names_cannot_be_accepted() {
    let stripped = healthy().with(FalseSharing, 27.0, "", &["@", "@"]);
    let judgement = judge(&stripped, 5.0, Some(&stripped));
    assert_eq!(judgement.decision, Decision::Tripped);
    assert!(judgement.to_string().contains("--accept needs names"), "{judgement}");
}

#[test]
fn a_finding_counts_in_an_executable_that_is_too_brief_to_be_cleared() {
    let decision = |samples, blamed| {
        let mut report = guilty();
        report.executables.push(executable("/opt/test1", samples, samples));
        report.findings[0].executables[0] =
            Blame { path: "/opt/test1".into(), samples: blamed, false_samples: None };
        decision(&report)
    };
    assert_eq!([decision(150, 120.0), decision(10, 8.0)], [Decision::Tripped; 2]);
    assert_eq!([decision(150, 7.0), decision(3, 1.0)], [Decision::Pass; 2]);
}

#[test]
fn an_accepted_lock_excuses_no_other() {
    let decision = |known, later| judge(&in_a_lock(later), 5.0, Some(&in_a_lock(known))).decision;
    assert_eq!(decision("old_bug", "old_bug"), Decision::Pass);
    for (known, later) in [("old_bug", "new_bug"), ("", "new_bug"), ("old_bug", ""), ("", "")] {
        assert_eq!(decision(known, later), Decision::Tripped, "{known} accepts {later}");
    }
}

#[test]
fn a_new_field_counts_however_large_the_accepted_finding_beside_it() {
    let uses = [USES, &["Config.hits@count"]].concat();
    let mut later = healthy().with(FalseSharing, 90.0, "config", &uses);
    for (access, samples) in later.lines[0].accesses.iter_mut().zip([1650, 1650, 300]) {
        (access.samples, access.watch_hits) = (samples, samples);
    }
    let judgement = judge(&later, 5.0, Some(&guilty()));
    assert_eq!(judgement.decision, Decision::Tripped);
    assert!(judgement.to_string().contains("7.5% in new fields"), "{judgement}");
}

#[test]
fn a_field_that_only_this_run_caught_counts_by_its_time_unless_it_is_written() {
    let decision = |kind, samples| {
        let uses = [USES, &["Config.limit@lookup"]].concat();
        let mut later = healthy().with(FalseSharing, 40.0, "config", &uses);
        let new = &mut later.lines[0].accesses[2];
        (new.kind, new.samples, new.watch_hits) = (Some(kind), samples, 1000);
        judge(&later, 5.0, Some(&guilty())).decision
    };
    assert_eq!(decision(AccessKind::Load, 0), Decision::Pass);
    assert_eq!(decision(AccessKind::Load, 500), Decision::Tripped);
    assert_eq!(decision(AccessKind::Store, 0), Decision::Tripped);
}

#[test]
fn the_judgement_says_when_the_limit_is_inside_the_interval() {
    for (percent, decision, interval, is_inside) in [
        (3.0, Decision::Pass, "(1.8 to 4.2%)", false),
        (4.0, Decision::Pass, "(2.4 to 5.6%)", true),
        (8.0, Decision::Tripped, "(4.8 to 11.2%)", true),
        (9.0, Decision::Tripped, "(5.4 to 12.6%)", false),
    ] {
        let judgement = judge(&healthy().with(FalseSharing, percent, "config", USES), 5.0, None);
        let text = judgement.to_string();
        assert!(judgement.decision == decision && text.contains(interval), "{text}");
        assert_eq!(text.contains("limit lies inside"), is_inside, "{text}");
    }
}

/// Returns a run of two programs, of which those at these paths have the same bug.
fn in_two_programs(guilty_paths: &[&str]) -> Report {
    let mut run = guilty();
    run.executables = ["/ci/a", "/ci/b"].map(|path| executable(path, 2000, 2000)).into();
    let samples = run.findings[0].executables[0].samples / guilty_paths.len() as f64;
    let blame = |path: &&str| Blame { path: (*path).into(), samples, false_samples: None };
    run.findings[0].executables = guilty_paths.iter().map(blame).collect();
    run
}

#[test]
fn a_bug_that_is_known_in_one_executable_is_new_in_another() {
    let both_gates = |known: &Report, run: &Report| {
        let diff = crate::diff::compare(known, run);
        [judge(run, 5.0, Some(known)), crate::diff::judge(&diff, run, 5.0)].map(|it| it.decision)
    };
    let known = in_two_programs(&["/ci/a"]);
    assert_eq!(both_gates(&known, &known), [Decision::Pass; 2]);
    for paths in [&["/ci/b"][..], &["/ci/a", "/ci/b"]] {
        let run = in_two_programs(paths);
        assert_eq!(both_gates(&known, &run), [Decision::Tripped; 2], "{paths:?}");
    }
    let said = judge(&in_two_programs(&["/ci/b"]), 5.0, Some(&known)).to_string();
    assert!(said.contains("another executable"), "{said}");

    let at = |path: &str| {
        let mut run = guilty();
        (run.executables[0].path, run.findings[0].executables[0].path) = (path.into(), path.into());
        run
    };
    let known = at("/ci/1/deps/queue-3f2a9c1d07be55e0");
    assert_eq!(both_gates(&known, &at("/ci/2/deps/queue-77aa9c1d07be0001")), [Decision::Pass; 2]);
    let other = at("/ci/1/deps/cache-3f2a9c1d07be55e0");
    assert_eq!(both_gates(&known, &other), [Decision::Tripped; 2]);
}

#[test]
fn a_run_that_was_cut_short_can_fail_but_not_pass_even_in_a_sum() {
    let cut = |run| Report { cut_short: true, ..run };
    assert_eq!(decision(&cut(guilty())), Decision::Tripped);
    let mut merger = crate::merge::Merger::default();
    [healthy(), cut(healthy())].iter().for_each(|run| merger.add(run).unwrap());
    for run in [cut(healthy()), merger.finish().unwrap()] {
        assert_eq!(decision(&run), Decision::Blind);
        let diff = crate::diff::compare(&healthy(), &run);
        assert_eq!(crate::diff::judge(&diff, &run, 5.0).decision, Decision::Blind);
    }
}
