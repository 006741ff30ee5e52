//! Journals of real runs of the workloads that mislead a rule of thumb. Each has its workload's
//! name, and the manifest has the right verdict.

use serde_json::{Value, json};

use crate::support::{self, c2c_live, in_repository};
use crate::verdicts::{assert_could_see, false_percent};
use crate::workloads::Workload;

/// The workloads that padding helps. Each has a second journal in `measured`, and the number is how
/// much faster its padded twin ran just before and after that journal was recorded: the median of
/// six pairs of runs, on a two-core AMD EPYC VM.
const GAINS: [(&str, f64); 9] = [
    ("hazard-slots", 1.55),
    ("two-free-lists", 1.49),
    ("straddling", 1.28),
    ("nil-check", 2.30),
    ("dirty-map", 1.40),
    ("dealt-rows", 1.03),
    ("short-jobs", 2.51),
    ("ticket-queue", 1.66),
    ("spinners", 1.02),
];

fn replay_from(directory: &str, name: &str) -> Value {
    let path = in_repository(&format!("tests/fixtures/{directory}/{name}.c2c"));
    let snapshot = support::json(c2c_live().args(["report", "--json", "-i"]).arg(path));
    assert_could_see(name, &snapshot);
    snapshot
}

fn replay(name: &str) -> Value {
    replay_from("hard", name)
}

fn worst(name: &str) -> Value {
    replay(name)["findings"][0].take()
}

/// The model takes `spinners` for false sharing alone, though its lock is truly shared too. Take it
/// off the list when that is mended.
#[test]
fn what_padding_cures_has_the_manifests_verdict_but_for_the_known_miss() {
    let mut wrong = Vec::new();
    for (name, _) in GAINS {
        let finding = worst(name);
        if finding["verdict"].as_str() != Workload::named(name).unwrap().expect.verdict() {
            wrong.push((name, finding["verdict"].clone()));
        }
        let [low, estimate, high] =
            ["low", "estimate", "high"].map(|end| finding["waste_percent"][end].as_f64().unwrap());
        let removable = finding["false_percent"].as_f64().unwrap();
        assert!(low < estimate && estimate < high, "{name}: {finding:#}");
        assert!(0.0 < removable && removable <= estimate, "{name}: {finding:#}");
    }
    assert_eq!(wrong, [("spinners", json!("false-sharing"))]);
}

/// The estimate's interval allows for a factor of three. The known misses are listed, so that each
/// is noticed when it is mended: a plain store's wait goes unseen, and two workloads that gain next
/// to nothing are blamed.
#[test]
fn the_waste_is_within_a_factor_of_three_of_the_measured_gain_but_for_the_known_misses() {
    let is_off = |(name, gain): &(&str, f64)| {
        let saving = 100.0 * (1.0 - 1.0 / gain);
        !(saving / 3.0..=saving * 3.0).contains(&false_percent(&replay_from("measured", name)))
    };
    let wrong = Vec::from_iter(GAINS.into_iter().filter(is_off).map(|(name, _)| name));
    assert_eq!(wrong, ["dirty-map", "dealt-rows", "spinners"]);
}

#[test]
fn what_padding_cannot_cure_is_not_blamed() {
    for name in ["last-match", "mutex-with-data"] {
        assert_eq!(worst(name)["verdict"], "true-sharing", "{name}");
        assert_eq!(false_percent(&replay(name)), 0.0, "{name}");
    }
    for name in ["forked-pools", "work-pool", "short-phases", "short-phases-delayed"] {
        assert!(false_percent(&replay(name)) <= 2.0, "{name}");
    }
}

#[test]
fn the_advice_is_the_whole_fix() {
    let lines = json!([["queue.cells", "queue.size"], ["queue.written"], ["queue.taken"]]);
    assert_eq!(worst("ticket-queue")["layout"], lines);
    for (name, words) in [
        (
            "ticket-queue",
            "(1) `queue.cells` and `queue.size`; (2) `queue.written`; (3) `queue.taken`",
        ),
        ("straddling", "Align `records[0].checksum`"),
        ("nil-check", "padding at the start of the struct"),
        ("spinners", "`ledger.called`"),
    ] {
        let advice = &worst(name)["advice"];
        assert!(advice.as_str().unwrap().contains(words), "{name}: {advice}");
    }
}

#[test]
fn a_report_leads_with_the_waste() {
    let path = in_repository("tests/fixtures/hard/hazard-slots.c2c");
    let report = support::succeed(c2c_live().args(["report", "--stdio", "-i"]).arg(path));
    let words = report.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words.contains("1. false sharing wastes about "), "{report}");
    assert!(words.contains("million transfers a second, between cores that share"), "{report}");
}
