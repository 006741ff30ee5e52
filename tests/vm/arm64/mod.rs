//! The real binary on an emulated Arm64 machine. QEMU has no caches, and stops code only at its
//! jumps, so these tests prove addresses, names and limits, and nothing of skid or cost.

mod any;
mod apple;
mod neoverse;

use std::collections::BTreeSet;
use std::fs::File;
use std::process::Command;

use c2c_journal::Reader;
use c2c_model::{Observation, Window};
use nix::sys::signal::Signal;
use serde_json::Value;

use super::require_guest;
use crate::support::patient::{PatientRun, Until};
use crate::support::running::Running;
use crate::verdicts::{items, worst_line};

/// tests/vm/pairs.c.
struct Pair(Running);

impl Pair {
    fn start(way: &str) -> Self {
        require_guest();
        let mut program = Running::start(Command::new("pairs").arg(way));
        program.next_error_line();
        Self(program)
    }

    fn attach(&self, flags: &[&str]) -> PatientRun {
        // The profiler's CPU budget grows with the rate, and emulation needs more than the default.
        let pid = self.0.pid().to_string();
        PatientRun::start(|run| run.args(["--json", "-F", "1000", "-p", &pid]).args(flags))
    }

    fn rounds(&mut self) -> Vec<u64> {
        self.0.signal(Signal::SIGUSR1);
        self.0.next_error_line().split_whitespace().map(|it| it.parse().unwrap()).collect()
    }

    /// It checks its own sums.
    fn assert_unharmed(self) {
        self.0.signal(Signal::SIGTERM);
        let status = self.0.finish().status;
        assert!(status.success(), "{status}");
    }
}

/// Enough for both threads' code to have recipes, and for a layout.
const JUDGED: Until = Until::Windows(6);

fn profile(way: &str, flags: &[&str]) -> (Value, Vec<Window>) {
    let pair = Pair::start(way);
    let mut run = pair.attach(flags);
    run.wait(JUDGED);
    let windows = windows(&run);
    let snapshot = run.json(Until::Sampled);
    pair.assert_unharmed();
    (snapshot, windows)
}

fn windows(run: &PatientRun) -> Vec<Window> {
    let mut windows = Vec::new();
    let collect = |observation: &Observation| {
        if let Observation::Batch(batch) = observation {
            windows.extend(batch.visits.iter().flat_map(|visit| visit.windows.clone()));
        }
    };
    Reader::new(File::open(run.journal()).unwrap()).unwrap().replay(collect).unwrap();
    windows
}

/// The offset, size, kind, field and function of the worst line's accesses that have any of
/// `count`.
fn accesses(snapshot: &Value, count: &str) -> BTreeSet<String> {
    let seen = items(&worst_line(snapshot)["accesses"]).filter(|it| it[count].as_u64() > Some(0));
    let text =
        |it: &Value| ["offset", "size", "kind", "field", "symbol"].map(|key| it[key].to_string());
    seen.map(|access| text(access).join(" ").replace('"', "")).collect()
}

fn assert_found(snapshot: &Value, expected: &[&str]) {
    let expected: BTreeSet<_> = expected.iter().map(|it| it.to_string()).collect();
    assert_eq!(accesses(snapshot, "watch_hits"), expected, "{snapshot}");
    assert_eq!(worst_line(snapshot)["verdict"], "false-sharing", "{snapshot}");
    let sampled = accesses(snapshot, "samples");
    assert!(!sampled.is_empty() && sampled.is_subset(&expected), "{sampled:?}");
}

fn has_note(snapshot: &Value, words: &str) -> bool {
    items(&snapshot["notes"]).any(|note| note.as_str().unwrap().contains(words))
}
