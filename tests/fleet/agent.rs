//! What the agent counts and serves.

use std::io::Write;
use std::process::{Command, Stdio};

use nix::sys::signal::Signal;

use super::{FALSE_SHARING, counters, pprof, wait_for_the_bug};
use crate::support::agent::{Agent, Metrics};
use crate::support::http::{Answer, send};
use crate::support::running::{Running, wait_until};
use crate::support::{c2c_live, have_program, live, stderr, succeed};
use crate::workloads::{Layout, Workload};

fn assert_promtool_passes(metrics: &str) {
    let mut promtool = Command::new("promtool");
    promtool.args(["check", "metrics"]).stdin(Stdio::piped()).stderr(Stdio::piped());
    let mut promtool = promtool.spawn().unwrap();
    promtool.stdin.take().unwrap().write_all(metrics.as_bytes()).unwrap();
    let output = promtool.wait_with_output().unwrap();
    assert!(output.status.success(), "{}\n{metrics}", stderr(&output));
}

#[test]
fn go_tool_pprof_reads_the_route_and_shows_the_field_under_its_callers() {
    let Some(_alone) = live().filter(|_| have_program("go")) else { return };
    let target = counters(Layout::AsWritten);
    let agent = Agent::on(&target, "100");
    wait_for_the_bug(agent.server);
    let traces = |query: &str| {
        let url = format!("http://{}/debug/pprof/contention{query}", agent.server.0);
        Vec::from_iter(pprof(&["-traces"], &url).split_whitespace()).join(" ")
    };
    let has_field = |traces: &str| traces.contains("nic_stats.sent send_packets harness_start");
    // On a busy host, the two threads may not meet in any one interval.
    wait_until("an interval shows the field", || {
        let traces = traces("?seconds=2");
        assert!(traces.contains("Type: wasted") && traces.contains("Duration: 2s"), "{traces}");
        has_field(&traces)
    });
    assert!(has_field(&traces("")), "{}", traces(""));
}

#[test]
fn what_it_serves_has_the_fix_and_no_source_text_or_address() {
    let Some(_alone) = live() else { return };
    let target = counters(Layout::AsWritten);
    let agent = Agent::on(&target, "100");
    wait_for_the_bug(agent.server);
    let pages = ["/", "/snapshot", "/metrics"].map(|path| agent.server.get(path).text());
    for page in &pages {
        assert!(
            page.contains("nic_stats.received") && !page.contains("compute(checksum"),
            "{page}"
        );
        let digits = |after: &str| after.chars().take_while(char::is_ascii_hexdigit).count();
        assert!(page.split("0x").skip(1).all(|after| digits(after) <= 4), "{page}");
    }
    assert!(pages[0].contains("_Alignas(128)"), "{}", pages[0]);

    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("served.json");
    std::fs::write(&file, &pages[1]).unwrap();
    let report = succeed(c2c_live().args(["report", "--stdio", "-i"]).arg(&file));
    assert!(report.contains("Give `nic_stats.sent` its own cache line"), "{report}");
}

#[test]
fn between_spells_it_has_no_event_and_its_counters_go_on_at_the_spells_rate() {
    let Some(_alone) = live() else { return };
    let target = counters(Layout::AsWritten);
    // After the first spell, this rests for over a quarter of an hour.
    let agent = Agent::on(&target, "0.1");
    let early = agent.server.snapshot();
    assert!(early["blind"].is_string() || early["samples"]["total"] != 0, "{early}");
    let profiled = |it: &Metrics| it.sum("c2c_profiled_cpu_seconds_total", &[]);
    agent.server.wait_for("a spell", |it| profiled(it) > 0.0);
    assert!(!agent.process.has_perf_events());
    let spell = agent.server.snapshot();
    let seen = spell["executables"][0]["cpu_seconds"].as_f64().unwrap();
    let metrics = agent.server.wait_for("more than the spell saw", |it| profiled(it) > seen);
    assert_eq!(metrics.sum("c2c_spells_total", &[]), 1.0);
    assert_eq!(metrics.sum("c2c_samples_total", &[]), spell["samples"]["total"].as_f64().unwrap());
    assert!(!agent.process.has_perf_events());
}

#[test]
fn a_clean_target_gives_zero_and_one_that_cannot_be_judged_gives_blind_time() {
    let Some(_alone) = live() else { return };
    let idle = Running::start(Command::new("sleep").arg("600"));
    let padded = counters(Layout::Padded);
    let blind = |agent: &Agent, reason: &str| {
        let label = format!("reason=\"{reason}\"");
        agent.server.wait_for(reason, |it| it.sum("c2c_blind_seconds_total", &[&label]) > 0.0);
    };
    blind(&Agent::on(&idle, "100"), "idle");
    let pid = padded.pid().to_string();
    let variables = [("DUTY", "100"), ("PID", &pid), ("NO_WATCHPOINTS", "true")];
    let variables = variables.map(|(name, value)| (format!("C2C_LIVE_{name}"), value));
    blind(&Agent::start(|agent| agent.envs(variables)), "no-watchpoints");

    let agent = Agent::on(&padded, "100");
    let metrics = agent.server.wait_for("time that was seen", |it| {
        let seen =
            it.sum("c2c_sampled_seconds_total", &[]) - it.sum("c2c_blind_seconds_total", &[]);
        seen > 1.0
    });
    assert!(metrics.0.contains(&format!("c2c_wasted_cpu_seconds_total{{{FALSE_SHARING}")));
    assert_eq!(metrics.sum("c2c_wasted_cpu_seconds_total", &[]), 0.0, "{}", metrics.0);
}

#[test]
fn a_hostile_path_stays_a_label_and_past_the_caps_all_is_summed_under_one() {
    let Some(_alone) = live().filter(|_| have_program("promtool")) else { return };
    let directory = tempfile::tempdir().unwrap();
    let program = directory.path().join("a\"} 1\nup{b=\"\\<script>");
    let built = Workload::named("counters-c").unwrap().build(Layout::AsWritten).unwrap();
    succeed(Command::new("cp").arg(&built.command_line(0.0)[0]).arg(&program));
    let target = Running::start(Command::new(&program).arg("600"));

    let agent = Agent::on(&target, "100");
    let metrics = wait_for_the_bug(agent.server).0;
    assert!(metrics.lines().all(|line| line.starts_with("c2c_") || line.starts_with('#')));
    assert!(metrics.contains("<script>") && !agent.server.get("/").text().contains("<script>"));
    assert_promtool_passes(&metrics);
    let request =
        "GET /metrics HTTP/1.0\r\nAccept: application/openmetrics-text;version=1.0.0\r\n\r\n";
    let open = Answer::read(send(agent.server.0, request).unwrap());
    assert!(open.head.contains("application/openmetrics-text") && open.body.ends_with(b"# EOF\n"));
    drop(agent);

    let flags = ["--duty=100", "--max-workloads=0", "--max-findings=0", "-p"];
    let agent = Agent::start(|agent| agent.args(flags).arg(target.pid().to_string()));
    let metrics = agent.server.wait_for("the bug among the rest", |it| {
        it.sum("c2c_finding_wasted_cpu_seconds_total", &["(other)"]) > 0.0
            && it.sum("c2c_wasted_cpu_seconds_total", &["(other)", FALSE_SHARING]) > 0.0
    });
    assert!(!metrics.0.contains("script"), "{}", metrics.0);
}

#[test]
fn it_ends_with_its_target_and_passes_on_a_commands_failure() {
    let Some(_alone) = live() else { return };
    let target = Running::start(Command::new("sleep").arg("600"));
    let agent = Agent::on(&target, "1");
    drop(target);
    let output = agent.process.finish();
    assert!(output.status.success() && stderr(&output).contains("the target has ended"));

    let agent = Agent::start(|agent| agent.args(["--", "sh", "-c", "exit 7"]));
    assert_eq!(agent.process.finish().status.code(), Some(7));
}

#[test]
fn a_command_keeps_its_capabilities_and_ends_with_the_agent() {
    let Some(_alone) = live() else { return };
    let script = "echo $$ $(grep -E 'CapEff|NoNewPrivs' /proc/self/status); exec sleep 600";
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("status");
    let agent = Agent::start(|agent| {
        agent.args(["--", "sh", "-c", &format!("exec >\"$0\"; {script}")]).arg(&file)
    });
    let read = || std::fs::read_to_string(&file).unwrap_or_default();
    wait_until("the command has written", || read().ends_with('\n'));
    let ours = succeed(Command::new("sh").args(["-c", script.split(';').next().unwrap()]));
    let printed = read();
    let (pid, status) = printed.split_once(' ').unwrap();
    assert_eq!(status, ours.split_once(' ').unwrap().1);
    agent.process.signal(Signal::SIGTERM);
    assert!(agent.process.finish().status.success());
    assert!(!std::path::Path::new("/proc").join(pid).exists());
}
