//! A running `c2c-live serve`, on a port of its own choosing.

use std::net::SocketAddr;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::c2c_live;
use super::http::{self, Answer};
use super::running::Running;

/// A busy host may run a VM's CPUs in turn for seconds, and a guest is slow.
const PATIENCE: Duration = Duration::from_secs(90);
/// Asking more often would use up the agent's budget for requests.
const POLL: Duration = Duration::from_millis(500);

pub struct Agent {
    pub process: Running,
    pub server: Server,
}

#[derive(Clone, Copy)]
pub struct Server(pub SocketAddr);

/// The text that `/metrics` gave.
pub struct Metrics(pub String);

impl Agent {
    pub fn start(add_arguments: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        let mut command = c2c_live();
        command.arg("serve").env("C2C_LIVE_LISTEN", "127.0.0.1:0");
        let mut process = Running::start(add_arguments(&mut command));
        let line = process.next_error_line();
        let server = Server(http::address_in(&line).unwrap_or_else(|| panic!("{line}")));
        Self { process, server }
    }

    pub fn on(target: &Running, duty: &str) -> Self {
        Self::start(|agent| agent.args(["--duty", duty, "-p", &target.pid().to_string()]))
    }

    /// Returns its effective capabilities, after checking that each thread has the same ones, and
    /// that no child has more.
    pub fn capabilities(&self) -> u64 {
        capabilities(self.process.pid() as i32)
    }
}

pub fn capabilities(pid: i32) -> u64 {
    let process = procfs::process::Process::new(pid).unwrap();
    let own = process.status().unwrap().capeff;
    // A thread or a child may end meanwhile.
    for thread in process.tasks().unwrap().flatten() {
        let children = thread.children().unwrap_or_default().into_iter();
        let children = children.flat_map(|pid| procfs::process::Process::new(pid as i32)?.status());
        for status in children {
            assert_eq!((status.capprm & !own, status.nonewprivs), (0, Some(1)), "{}", status.name);
        }
        if let Ok(status) = thread.status() {
            let sets = (status.capeff, status.capprm, status.capbnd, status.nonewprivs);
            assert_eq!(sets, (own, own, Some(own), Some(1)), "{}", status.name);
        }
    }
    own
}

impl Server {
    pub fn get(self, path: &str) -> Answer {
        http::get(self.0, path).unwrap()
    }

    pub fn metrics(self) -> Metrics {
        Metrics(self.get("/metrics").text())
    }

    pub fn snapshot(self) -> Value {
        serde_json::from_slice(&self.get("/snapshot").body).unwrap()
    }

    pub fn wait_for(self, what: &str, is_met: impl Fn(&Metrics) -> bool) -> Metrics {
        let start = Instant::now();
        loop {
            let metrics = self.metrics();
            if is_met(&metrics) {
                return metrics;
            }
            assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}:\n{}", metrics.0);
            std::thread::sleep(POLL);
        }
    }

    pub fn wait_for_more_spells(self, count: u32) -> Metrics {
        let spells = |metrics: &Metrics| metrics.sum("c2c_spells_total", &[]);
        let wanted = spells(&self.metrics()) + f64::from(count);
        self.wait_for("more spells", |metrics| spells(metrics) >= wanted)
    }
}

impl Metrics {
    /// Adds up the series whose labels have all of these pieces of text.
    pub fn sum(&self, name: &str, labels: &[&str]) -> f64 {
        let series = self.0.lines().filter_map(|line| line.strip_prefix(name)?.rsplit_once(' '));
        let wanted = series.filter(|(own, _)| labels.iter().all(|label| own.contains(label)));
        wanted.map(|(_, value)| value.parse::<f64>().unwrap()).sum()
    }
}
