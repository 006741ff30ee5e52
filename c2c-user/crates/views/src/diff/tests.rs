use c2c_compare::diff::{compare, judge};
use c2c_compare::gate::Decision;
use c2c_model::Verdict::{FalseSharing, Mixed, TrueSharing, Unconfirmed};
use c2c_report::Report;
use c2c_report::sample::{healthy, in_a_lock, recording};

const USES: &[&str] = &["a@read", "b@write"];

fn diff(before: &Report, after: &Report) -> String {
    crate::tests::printed(|out| super::text(&compare(before, after), out))
}

#[test]
fn findings_are_matched_by_name_whatever_their_address() {
    let before = healthy()
        .with(FalseSharing, 27.0, "config", USES)
        .with(Mixed, 15.0, "pool", USES)
        .with(TrueSharing, 12.0, "lock", &["word@lock", "word@unlock"])
        .with(FalseSharing, 10.0, "steady", USES)
        .with(FalseSharing, 4.0, "", &["@", "@"])
        .with(FalseSharing, 0.05, "faint", USES);
    let after = healthy()
        .with(TrueSharing, 30.0, "lock", &["word@lock", "word@unlock"])
        .with(TrueSharing, 15.0, "pool", USES)
        .with(FalseSharing, 10.8, "steady", USES)
        .with(FalseSharing, 6.0, "queue", USES);
    insta::assert_snapshot!(diff(&before, &after));
}

#[test]
fn a_blind_run_fixes_nothing() {
    let after = Report { blind: Some("The target was idle.".into()), ..healthy() };
    let text = diff(&healthy().with(FalseSharing, 27.0, "config", USES), &after);
    assert!(text.contains("the other was blind") && !text.contains("Fixed"), "{text}");
}

#[test]
fn few_confirmed_windows_widen_the_noise() {
    let run = |percent, windows| {
        let mut run = healthy().with(FalseSharing, percent, "config", USES);
        run.findings[0].evidence.windows = windows;
        run
    };
    assert!(diff(&run(20.0, 20), &run(26.0, 20)).contains("Worse"));
    assert!(diff(&run(20.0, 60), &run(26.0, 60)).contains("Within sampling noise"));
}

#[test]
fn recordings_compare_by_transfers_and_never_with_time() {
    let recording = |transfers| {
        let mut run = recording();
        run.findings[0].evidence.transfers = transfers;
        run
    };
    assert!(diff(&recording(400), &recording(40)).contains("Better\n   10.0% ->   1.0%"));
    let timed = healthy().with(FalseSharing, 27.0, "config", &["Config.mask@lookup"]);
    assert!(diff(&recording(400), &timed).contains("In both runs\n    seen ->   seen"));
}

#[test]
fn two_bugs_in_locks_are_not_one() {
    let text = diff(&in_a_lock("old_bug"), &in_a_lock("new_bug"));
    assert!(text.contains("Fixed\n") && text.contains("New\n"), "{text}");
    let text = diff(&in_a_lock(""), &in_a_lock(""));
    assert!(text.contains("Not matched") && !text.contains("noise"), "{text}");
}

#[test]
fn a_finding_that_gains_or_loses_a_function_is_still_one() {
    let run = |uses| healthy().with(FalseSharing, 27.0, "config", uses);
    let (less, more) = (run(USES), run(&["a@read", "b@write", "b@reset"]));
    for text in [diff(&less, &more), diff(&more, &less)] {
        assert!(text.contains("noise\n   27.0% ->  27.0%"), "{text}");
    }
}

#[test]
fn a_good_fix_reads_as_one_though_the_true_part_grows() {
    let mut before =
        healthy().with(Mixed, 13.0, "stats", &["limit@check", "count@add", "count@add"]);
    before.lines[0].accesses[2].offset = 8;
    before.findings[0].false_percent = Some(9.0);
    let after = healthy().with(TrueSharing, 17.9, "stats", &["count@add", "count@add"]);
    let text = diff(&before, &after);
    let story = "Fixed\n    9.0% ->      -  false sharing: stats (limit) in check\n    \
                 4.0% ->  17.9%  and true sharing: stats (count) in add\n";
    assert!(text.contains(story), "{text}");
    assert_eq!(judge(&compare(&before, &after), &after, 1.0).decision, Decision::Pass);
}

#[test]
fn other_machines_are_warned_of() {
    let on = |host: &str, cpus| {
        let mut run = Report { host: Some(host.into()), ..healthy() };
        run.machine.cpus = Some(cpus);
        run
    };
    let text = diff(&on("a", 2), &on("b", 64));
    let warning = "The machines differ: host `a`, then `b`; CPUs `2`, then `64`";
    assert!(text.contains(warning), "{text}");
    assert!(!diff(&on("a", 2), &on("a", 2)).contains("Warning"));
    assert!(!diff(&healthy(), &on("a", 2)).contains("Warning"));
}

#[test]
fn the_gate_fails_what_is_new_or_worse_and_passes_only_what_it_has_cleared() {
    let one = |verdict, percent, object| healthy().with(verdict, percent, object, USES);
    let old = || one(FalseSharing, 20.0, "old");
    let blind = Report { blind: Some("The target was idle.".into()), ..healthy() };
    let two_small = one(FalseSharing, 3.0, "a").with(FalseSharing, 3.0, "b", USES);
    let old_and_suspected = old().with(Unconfirmed, 30.0, "old", USES);
    for (case, before, after, decision) in [
        ("the same", old(), old(), Decision::Pass),
        ("fixed", old(), healthy(), Decision::Pass),
        ("true sharing", healthy(), one(TrueSharing, 40.0, "lock"), Decision::Pass),
        ("small", healthy(), one(FalseSharing, 3.0, "new"), Decision::Pass),
        ("new", old(), old().with(FalseSharing, 8.0, "new", USES), Decision::Tripped),
        ("worse", old(), one(FalseSharing, 40.0, "old"), Decision::Tripped),
        ("a fix pays for no bug", old(), one(FalseSharing, 8.0, "new"), Decision::Tripped),
        ("two small", healthy(), two_small, Decision::Tripped),
        ("unnamed", healthy(), in_a_lock(""), Decision::Tripped),
        ("unnamed in both", in_a_lock(""), in_a_lock(""), Decision::Blind),
        ("suspected", healthy(), one(Unconfirmed, 30.0, "new"), Decision::Blind),
        ("suspected beside the same", old(), old_and_suspected, Decision::Blind),
        ("blind after", old(), blind.clone(), Decision::Blind),
        ("blind before", blind, old(), Decision::Blind),
        ("no timer", recording(), recording(), Decision::Blind),
    ] {
        assert_eq!(judge(&compare(&before, &after), &after, 5.0).decision, decision, "{case}");
    }
}
