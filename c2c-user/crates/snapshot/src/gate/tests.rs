use c2c_model::Address;
use c2c_model::Verdict::{FalseSharing, Mixed, TrueSharing, Unconfirmed};

use super::{Decision, judge};
use crate::Snapshot;
use crate::sample::{PROGRAM, executable, healthy, recording};

const USES: &[&str] = &["Config.mask@lookup", "Config.last_used@touch"];

fn decision(snapshot: &Snapshot) -> Decision {
    judge(snapshot, 5.0, None).decision
}

fn guilty() -> Snapshot {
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
        let snapshot = healthy().with(verdict, percent, "config", USES);
        assert_eq!(decision(&snapshot), expected, "{percent}% {verdict}");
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
    let mut snapshot = guilty().with(Mixed, 8.0, "pool", &["Pool.limit@run", "Pool.started@run"]);
    snapshot.samples.total += 100_500;
    snapshot.executables.insert(0, executable("/usr/bin/cc1", 100_000, 90_000));
    snapshot.executables.push(executable("/usr/bin/ld", 490, 0));
    snapshot.executables.push(executable("/usr/bin/make", 10, 0));
    insta::assert_snapshot!(judge(&snapshot, 5.0, None), @r"
    Gate: FAILED. False sharing takes over 5% of CPU time.
      /usr/bin/cc1: 0.0% false sharing in 100000 samples
      /opt/server: 29.0% false sharing in 4000 samples
        27.0% false sharing: config (Config.last_used, Config.mask) in lookup, touch
        2.0% the false part of mixed sharing: pool (Pool.limit, Pool.started) in run
      /usr/bin/ld: not judged, it hardly ran in parallel (0 of 490 samples)
      /usr/bin/make: not judged, it ran too briefly (10 of the 200 samples needed)
    ");
}

#[test]
fn a_blind_run_never_passes_and_says_why() {
    let assert_blind = |spoil: fn(&mut Snapshot), why| {
        let mut snapshot = healthy();
        spoil(&mut snapshot);
        let judgement = judge(&snapshot, 5.0, None);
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
    assert_blind(|run| run.blind = Some("One CPU.".into()), "One CPU.");
}

#[test]
fn a_program_that_chases_pointers_passes_with_a_caveat() {
    let mut snapshot = healthy();
    snapshot.executables[0].unresolved_samples = 2400;
    let judgement = judge(&snapshot, 5.0, None);
    assert_eq!(judgement.decision, Decision::Pass);
    assert!(judgement.to_string().contains("2400 have no data address"), "{judgement}");
}

#[test]
fn a_serial_program_that_shares_with_another_still_trips() {
    let mut snapshot = guilty();
    snapshot.executables[0].parallel_samples = 0;
    assert_eq!(decision(&snapshot), Decision::Tripped);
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
