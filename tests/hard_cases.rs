//! Journals of real runs of the workloads that mislead a rule of thumb. Each has its workload's
//! name.

use serde_json::{Value, json};

use crate::support::{self, alone, c2c_live, in_repository};
use crate::verdicts::{assert_could_see, false_percent};

fn replay(name: &str) -> Value {
    let (_alone, path) = (alone(), in_repository(&format!("tests/fixtures/hard/{name}.c2c")));
    let snapshot = support::json(c2c_live().args(["report", "--json", "-i"]).arg(path));
    assert_could_see(name, &snapshot);
    snapshot
}

fn worst(name: &str) -> Value {
    replay(name)["findings"][0].take()
}

#[test]
fn what_padding_cures_is_found_and_is_over_the_gate() {
    for (name, verdict) in [
        ("hazard-slots", "false-sharing"),
        ("two-free-lists", "mixed"),
        ("straddling", "false-sharing"),
        ("nil-check", "false-sharing"),
        ("dirty-map", "false-sharing"),
        ("dealt-rows", "false-sharing"),
        ("short-jobs", "false-sharing"),
        ("ticket-queue", "false-sharing"),
        ("spinners", "false-sharing"),
    ] {
        let finding = worst(name);
        assert_eq!(finding["verdict"], verdict, "{name}: {finding:#}");
        let [low, estimate, high] =
            ["low", "estimate", "high"].map(|end| finding["waste_percent"][end].as_f64().unwrap());
        let removable = finding["false_percent"].as_f64().unwrap();
        assert!(low < estimate && estimate < high, "{name}: {finding:#}");
        assert!((10.0..=estimate).contains(&removable), "{name}: {finding:#}");
    }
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
    let (_alone, path) = (alone(), in_repository("tests/fixtures/hard/hazard-slots.c2c"));
    let report = support::succeed(c2c_live().args(["report", "--stdio", "-i"]).arg(path));
    let words = report.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words.contains("1. false sharing wastes about "), "{report}");
    assert!(words.contains("million transfers a second, between cores that share"), "{report}");
}
