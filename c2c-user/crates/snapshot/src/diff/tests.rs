use c2c_model::Verdict::{FalseSharing, Mixed, TrueSharing};

use crate::Snapshot;
use crate::sample::{healthy, recording};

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
