//! On a server's CPU, with 64-byte lines.

use super::{Pair, accesses, has_note, profile, windows};
use crate::support::patient::Until;
use crate::support::{c2c_live, stdout};
use crate::vm::{Module, require_guest};

#[test]
#[ignore = "runs in the guest"]
fn a_tagged_heap_object_is_named_through_a_pair_and_an_index() {
    let (snapshot, _) = profile("tagged", &[]);
    let hits = accesses(&snapshot, "watch_hits");
    let has = |start, end| hits.iter().any(|it| it.starts_with(start) && it.ends_with(end));
    assert!(has("0 16 store Queue.low", " widen"), "{hits:?}");
    assert!(
        has("16 4 load Queue.slots[", " fill") && has("16 4 store Queue.slots[", " fill"),
        "{hits:?}"
    );
    assert_eq!(super::worst_line(&snapshot)["verdict"], "false-sharing");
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
