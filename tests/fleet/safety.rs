//! The agent is a root process with a port.

use std::io::Read;
use std::net::{Ipv4Addr, TcpListener};
use std::process::Command;

use nix::sys::signal::Signal;
use procfs::process::Process;

use super::{counters, wait_for_the_bug};
use crate::support::agent::Agent;
use crate::support::http::{Answer, request, send};
use crate::support::running::{Running, wait_until};
use crate::support::{c2c_live, live, stderr};
use crate::workloads::Layout;

fn sleeper() -> Running {
    Running::start(Command::new("sleep").arg("600"))
}

#[test]
fn each_request_that_is_foreign_large_or_no_reading_is_refused() {
    let Some(_alone) = live() else { return };
    let target = sleeper();
    let agent = Agent::on(&target, "1");
    let ask = |line: &str, headers: &str| {
        Answer::read(
            send(agent.server.0, &format!("{line} HTTP/1.1\r\n{headers}\r\n\r\n")).unwrap(),
        )
    };
    let (local, long) =
        ("Host: localhost:1", format!("Host: localhost\r\nX: {}", "x".repeat(9000)));
    for (line, headers, status) in [
        ("GET /snapshot?pid=1&duty=100", local, 200),
        ("HEAD /", "Host: 127.0.0.1", 200),
        ("GET /snapshot", "Host: rebound.example", 403),
        ("GET /metrics", "Host: localhost\r\nHost: rebound.example", 403),
        ("GET http://rebound.example/metrics", local, 403),
        ("POST /metrics", local, 405),
        ("GET /metrics", "Host: localhost\r\nContent-Length: 1000000000", 413),
        ("GET /metrics", &long, 431),
        ("GET /../etc/passwd", local, 404),
        ("GET /debug/pprof/contention?seconds=301", local, 400),
        ("GET /debug/pprof/contention?seconds=0", local, 400),
        ("GET /debug/pprof/contention?seconds=1e3", local, 400),
        ("\u{1}\u{2}", local, 400),
    ] {
        assert_eq!(ask(line, headers).status, status, "{line}");
    }
    assert_eq!(agent.server.metrics().sum("c2c_agent_duty_ratio", &[]), 0.01);
}

#[test]
fn slow_and_waiting_clients_hold_up_no_spell_and_no_scrape_and_are_cut_off() {
    let Some(_alone) = live() else { return };
    let target = sleeper();
    let agent = Agent::on(&target, "100");
    let open = |count, request: &str| {
        Vec::from_iter((0..count).map(|_| send(agent.server.0, request).unwrap()))
    };
    let refused = || agent.server.metrics().sum("c2c_agent_refused_requests_total", &[]);
    let waiting = open(200, &request("/debug/pprof/contention?seconds=300"));
    agent.server.wait_for("refusals", |_| refused() == 200.0 - 16.0);
    let slow = open(200, "GET /metrics HT");
    agent.server.wait_for_more_spells(2);
    assert!(slow.into_iter().all(|it| matches!(Answer::read(it).status, 0 | 408)));

    // Those who hang up give their places back.
    drop(waiting);
    let profile = || agent.server.get("/debug/pprof/contention?seconds=1").status;
    wait_until("a profile is given again", || profile() == 200);
}

#[test]
fn past_the_limit_the_oldest_slow_client_gets_a_whole_503_and_a_scrape_gets_in() {
    let Some(_alone) = live() else { return };
    let target = sleeper();
    let agent = Agent::on(&target, "1");
    let mut crowd =
        Vec::from_iter((0..700).map(|_| send(agent.server.0, "GET /metrics HT").unwrap()));
    assert_eq!(agent.server.get("/metrics").status, 200);
    // A reset would make this read fail.
    let mut answer = String::new();
    crowd[0].read_to_string(&mut answer).unwrap();
    assert!(answer.starts_with("HTTP/1.1 503") && answer.ends_with("later.\n"), "{answer}");
}

#[test]
fn a_launched_commands_arguments_are_not_served() {
    let Some(_alone) = live() else { return };
    let agent =
        Agent::start(|agent| agent.args(["--", "sh", "-c", "sleep 60", "--password=swordfish"]));
    let pages = ["/", "/snapshot"].map(|path| agent.server.get(path).text());
    assert_eq!(agent.server.snapshot()["target"], "sh");
    assert!(!pages.concat().contains("swordfish"));
    agent.process.signal(Signal::SIGTERM);
    agent.process.finish();
}

#[test]
fn requests_start_no_spell() {
    let Some(_alone) = live() else { return };
    let target = sleeper();
    let agent = Agent::on(&target, "0.1");
    agent.server.wait_for("a spell", |it| it.sum("c2c_spells_total", &[]) == 1.0);
    let paths = ["/", "/snapshot", "/debug/pprof/contention?seconds=1", "/debug/pprof/contention"];
    let asked =
        paths.iter().cycle().take(200).map(|it| send(agent.server.0, &request(it)).unwrap());
    for stream in Vec::from_iter(asked) {
        assert!(!agent.process.has_perf_events());
        assert!(matches!(Answer::read(stream).status, 200 | 429));
    }
    assert_eq!(agent.server.metrics().sum("c2c_spells_total", &[]), 1.0);
}

#[test]
fn it_gives_up_capabilities_still_finds_names_and_leaves_nothing_after_sigterm() {
    /// CAP_DAC_OVERRIDE, CAP_NET_ADMIN, CAP_SYS_MODULE and CAP_SYS_RAWIO.
    const NEEDLESS: u64 = 1 << 1 | 1 << 12 | 1 << 16 | 1 << 17;
    let Some(_alone) = live() else { return };
    let target = counters(Layout::AsWritten);
    let agent = Agent::on(&target, "100");
    wait_for_the_bug(agent.server);
    let kept = agent.capabilities();
    assert!(kept & NEEDLESS == 0 && kept.count_ones() <= 12, "{kept:x}");

    let children = agent.process.children();
    let waiting = send(agent.server.0, &request("/debug/pprof/contention?seconds=300")).unwrap();
    agent.process.signal(Signal::SIGTERM);
    assert!(agent.process.finish().status.success());
    assert_eq!(Answer::read(waiting).status, 0);
    wait_until("its children have ended", || !children.iter().any(Process::is_alive));
}

#[test]
fn a_bad_setting_or_a_taken_port_is_refused_with_the_fix() {
    let taken = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let taken = taken.local_addr().unwrap().to_string();
    for (name, value, status, words) in [
        ("DUTY", "0", 2, "from 0.1 to 100"),
        ("LISTEN", "9622", 2, "such as 127.0.0.1:9622"),
        ("LISTEN", &taken, 1, "give --listen another"),
        ("SOURCE", "hardware", 1, "only the timer measures"),
    ] {
        let mut command = c2c_live();
        command.env(format!("C2C_LIVE_{name}"), value).args(["serve", "--", "true"]);
        let output = command.output().unwrap();
        assert!(stderr(&output).contains(words), "{}", stderr(&output));
        assert_eq!(output.status.code(), Some(status));
    }
}
