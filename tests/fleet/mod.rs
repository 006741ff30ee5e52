//! The agent, `merge`, and the programs that read them.

mod agent;
mod merge;
mod prometheus;
mod safety;

use std::process::Command;

use crate::support::agent::{Metrics, Server};
use crate::support::running::Running;
use crate::support::succeed;
use crate::workloads::{Layout, Workload};

const FALSE_SHARING: &str = "verdict=\"false-sharing\"";

/// Until it is dropped.
fn counters(layout: Layout) -> Running {
    Running::start(
        &mut Workload::named("counters-c").unwrap().build(layout).unwrap().command(600.0),
    )
}

fn wait_for_the_bug(server: Server) -> Metrics {
    let labels = ["object=\"stats\"", FALSE_SHARING];
    server.wait_for("the bug", |it| it.sum("c2c_finding_wasted_cpu_seconds_total", &labels) > 0.0)
}

/// What `go tool pprof` prints of a file or a URL.
fn pprof(flags: &[&str], source: &str) -> String {
    let directory = tempfile::tempdir().unwrap();
    let mut go = Command::new("go");
    succeed(
        go.env("PPROF_TMPDIR", directory.path()).args(["tool", "pprof"]).args(flags).arg(source),
    )
}
