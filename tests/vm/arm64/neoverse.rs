//! On a server's CPU, with 64-byte lines.

use serde_json::Value;

use super::{Pair, accesses, has_note, profile, windows, worst_line};
use crate::support::patient::Until;
use crate::support::{c2c_live, stdout};
use crate::vm::{Module, require_guest};

#[test]
#[ignore = "runs in the guest"]
fn a_heap_object_is_named_through_a_pair_and_an_index() {
    let (snapshot, _) = profile("heap", &[]);
    assert_queue_is_seen(&snapshot, "watch_hits");
    assert_eq!(worst_line(&snapshot)["verdict"], "false-sharing");
}

/// QEMU's watchpoints miss an access through a tagged pointer, which a real CPU's do not.
#[test]
#[ignore = "runs in the guest"]
fn a_sample_loses_its_tag_and_is_followed_back_through_a_return() {
    let pair = Pair::start("tagged");
    let snapshot = pair.attach(&[]).json(Until::Sampled);
    assert_queue_is_seen(&snapshot, "samples");
    let address = worst_line(&snapshot)["address"].as_str().unwrap();
    assert!(u64::from_str_radix(&address[2..], 16).unwrap() < 1 << 48, "{address}");
}

fn assert_queue_is_seen(snapshot: &Value, count: &str) {
    let seen = accesses(snapshot, count);
    let has = |start, end| seen.iter().any(|it| it.starts_with(start) && it.ends_with(end));
    assert!(
        has("0 16 store Queue.", " widen") && has("16 4 store Queue.slots[", " fill"),
        "{seen:?}"
    );
}

#[test]
#[ignore = "runs in the guest"]
fn thread_local_storage_is_found_by_the_thread_pointer() {
    let (snapshot, _) = profile("local", &[]);
    let sampled = accesses(&snapshot, "samples");
    assert!(
        sampled.iter().any(|it| it.starts_with("8 8 load") && it.ends_with("read_own")),
        "{sampled:?}"
    );
}

#[test]
#[ignore = "runs in the guest"]
fn counters_72_bytes_apart_are_cleared() {
    let pair = Pair::start("distant");
    let snapshot = pair.attach(&[]).json(Until::Sampled);
    assert_eq!((&snapshot["line_bytes"], &snapshot["blind"]), (&64.into(), &().into()));
    assert_eq!(snapshot["findings"], serde_json::json!([]));
}

#[test]
#[ignore = "runs in the guest"]
fn a_kernel_that_never_steps_gets_no_watchpoint_on_a_target() {
    let _old_kernel = Module::load("never_steps", "");
    let pair = Pair::start("helpers");
    let mut run = pair.attach(&[]);
    run.wait(Until::Sampled);
    assert_eq!(windows(&run), []);
    let snapshot = run.json(Until::Sampled);
    assert_eq!(snapshot["sources"], serde_json::json!(["timer"]));
    assert!(has_note(&snapshot, "does not step a thread past one"), "{}", snapshot["notes"]);
    assert_eq!(snapshot["findings"][0]["verdict"], "unconfirmed");
    pair.assert_unharmed();
}

#[test]
#[ignore = "runs in the guest"]
fn doctor_says_what_is_unchecked() {
    require_guest();
    let said = stdout(&c2c_live().arg("doctor").output().unwrap());
    println!("{said}");
    let words = Vec::from_iter(said.split_whitespace()).join(" ");
    let expected =
        ["timer ok", "not been checked on real Arm hardware", "--journal", "Ready to profile."];
    assert!(expected.iter().all(|it| words.contains(it)));
}

#[test]
#[ignore = "runs in the guest"]
fn snapshots_journals_and_recordings_from_x86_64_open() {
    require_guest();
    crate::journals::version_6_opens_whole();
    crate::snapshots::a_saved_run_can_be_gated_and_compared();
    crate::recordings::formats::every_form_of_a_recording_gives_the_same_snapshot();
}
