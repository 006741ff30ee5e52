//! The real Prometheus, with the files of deploy/.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use super::{counters, wait_for_the_bug};
use crate::support::agent::Agent;
use crate::support::http::get;
use crate::support::running::{Running, wait_until};
use crate::support::{c2c_live, have_program, in_repository, json, live, succeed};
use crate::verdicts::items;
use crate::workloads::{Layout, Workload};

struct Prometheus {
    address: SocketAddr,
    _process: Running,
}

impl Prometheus {
    /// With the shipped configuration, but for its targets and its pace.
    fn scraping(agents: [&Agent; 2], directory: &Path) -> Self {
        let targets = agents.map(|agent| format!("\"{}\"", agent.server.0)).join(", ");
        for name in ["prometheus.yml", "rules.yml"] {
            let text = fs::read_to_string(in_repository("deploy").join(name)).unwrap();
            let text = text
                .replace("\"localhost:9622\"", &targets)
                .replace("interval: 1m", "interval: 1s");
            fs::write(directory.join(name), text).unwrap();
        }
        let mut command = Command::new("prometheus");
        command.current_dir(directory).args([
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            "--web.listen-address=127.0.0.1:0",
        ]);
        let mut process = Running::start(&mut command);
        let lines = std::iter::repeat_with(|| process.next_error_line());
        let listening =
            |line: String| line.split("msg=\"Listening on\" address=").nth(1)?.trim().parse().ok();
        let address = lines.take_while(|line| !line.is_empty()).find_map(listening).unwrap();
        Self { address, _process: process }
    }

    /// Each series with its value. There are none while it starts.
    fn query(&self, query: &str) -> Vec<(Value, f64)> {
        let encoded = String::from_iter(query.bytes().map(|byte| format!("%{byte:02x}")));
        let answer = get(self.address, &format!("/api/v1/query?query={encoded}")).unwrap();
        if answer.status == 503 {
            return Vec::new();
        }
        assert_eq!(answer.status, 200, "{query}: {}", answer.text());
        let answer: Value = serde_json::from_slice(&answer.body).unwrap();
        let value = |series: &Value| series["value"][1].as_str().unwrap().parse().unwrap();
        items(&answer["data"]["result"]).map(|it| (it["metric"].clone(), value(it))).collect()
    }
}

fn dashboard_queries() -> Vec<String> {
    let dashboard: Value =
        serde_json::from_slice(&fs::read(in_repository("deploy/dashboard.json")).unwrap()).unwrap();
    let targets = items(&dashboard["panels"]).flat_map(|panel| items(&panel["targets"]));
    let queries = targets.map(|target| target["expr"].as_str().unwrap());
    queries.map(|it| it.replace("$instance", ".+").replace("$__rate_interval", "1m")).collect()
}

#[test]
fn promtool_passes_the_configuration_and_the_rules_unit_tests() {
    if have_program("promtool") {
        let promtool = |words: [&str; 2], path| {
            succeed(Command::new("promtool").args(words).arg(in_repository(path)))
        };
        promtool(["check", "config"], "deploy/prometheus.yml");
        promtool(["test", "rules"], "tests/fleet/rules.test.yml");
    }
}

#[test]
fn a_query_ranks_the_buggy_host_first_at_a_one_shot_runs_rate_and_the_dashboard_has_data() {
    let Some(_alone) = live().filter(|_| have_program("prometheus")) else { return };
    let buggy = counters(Layout::AsWritten);
    // On two cores, a second busy program would keep the first one's threads apart.
    let padded = Workload::named("counters-c").unwrap().build(Layout::Padded).unwrap();
    let clean = Running::start(Command::new("nice").arg("-n19").args(padded.command_line(600.0)));
    let agents = [Agent::on(&clean, "50"), Agent::on(&buggy, "50")];
    let directory = tempfile::tempdir().unwrap();
    let prometheus = Prometheus::scraping(agents.each_ref(), directory.path());
    wait_for_the_bug(agents[1].server);
    wait_until("both are scraped", || prometheus.query("c2c_spells_total > 0").len() == 2);
    agents[1].server.wait_for_more_spells(5);

    let rate = |name: &str| {
        prometheus.query(&format!(
            "sort_desc(sum by (instance) (rate(c2c_{name}_cpu_seconds_total[16s])))"
        ))
    };
    let [wasted, contended, profiled] = ["wasted", "contended", "profiled"].map(rate);
    let [(first, cores), (_, none)] = &wasted[..] else { panic!("{wasted:?}") };
    assert_eq!((first["instance"].as_str(), *none), (Some(&*agents[1].server.0.to_string()), 0.0));
    let worst = prometheus.query("topk(1, finding:c2c_wasted_cpu_seconds:rate15m)").remove(0).0;

    let queries = dashboard_queries();
    assert!(queries.len() > 10);
    for query in queries {
        let series = prometheus.query(&query);
        assert!(!series.is_empty() && series.iter().all(|(_, it)| it.is_finite()), "{query}");
    }

    // It would otherwise share the debug registers with the agent.
    drop(agents);
    let run = json(c2c_live().args(["--json", "--duration=8", "-p", &buggy.pid().to_string()]));
    let (finding, busy) = (&run["findings"][0], run["busy_cpus"].as_f64().unwrap());
    assert_eq!((&worst["id"], &worst["object"]), (&finding["id"], &finding["object"]));
    let in_cores = |percent: &Value| percent.as_f64().unwrap() / 100.0 * busy;
    // Unscaled, the first two would be half as large. The waste turns on a transfer's latency,
    // which changes fourfold when a host moves a VM's CPUs apart.
    for (agent, one_shot, tolerance) in [
        (profiled[0].1, busy, 1.4),
        (contended[0].1, in_cores(&finding["time_percent"]), 1.5),
        (*cores, in_cores(&finding["waste_percent"]["estimate"]), 2.5),
    ] {
        println!("{agent:.2} cores beside {one_shot:.2}");
        assert!((1.0 / tolerance..tolerance).contains(&(agent / one_shot)), "{finding:#}");
    }
}
