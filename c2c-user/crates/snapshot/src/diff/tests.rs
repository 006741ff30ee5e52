use c2c_model::Verdict::{FalseSharing, Mixed, TrueSharing};

use crate::Snapshot;
use crate::sample::{healthy, in_a_lock, recording};

const USES: &[&str] = &["a@read", "b@write"];

fn diff(before: &Snapshot, after: &Snapshot) -> String {
    let mut text = Vec::new();
    super::write(before, after, &mut text).unwrap();
    String::from_utf8(text).unwrap()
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
    let after = Snapshot { blind: Some("The target was idle.".into()), ..healthy() };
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
    assert!(diff(&run(20.0, 20), &run(26.0, 20)).contains("Moved"));
    assert!(diff(&run(20.0, 60), &run(26.0, 60)).contains("Within sampling noise"));
}

#[test]
fn recordings_compare_by_transfers_and_never_with_time() {
    let recording = |transfers| {
        let mut run = recording();
        run.findings[0].evidence.transfers = transfers;
        run
    };
    assert!(diff(&recording(400), &recording(40)).contains("Moved\n   10.0% ->   1.0%"));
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
