//! Measures what a large fleet costs a real Prometheus. The agents are simulated.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::http::get;
use crate::shell::{Execute, root};

const HOSTS: u64 = 10_000;
/// Each host has this many workloads, each in a pod. The first `FINDINGS` have a finding.
const WORKLOADS: u64 = 10;
const FINDINGS: u64 = 3;
const SCRAPE_EVERY: Duration = Duration::from_secs(60);
const MEASURED: Duration = Duration::from_secs(180);
/// The block that is measured on disk has this many hosts, and this many scrapes of each.
const STORED: (u64, u32) = (100, 120);

/// A counter's name with its labels, and the rate at which it rises.
struct FakeSeries(String, f64);

pub fn run() -> Result<()> {
    let directory = tempfile::tempdir()?;
    println!("Prometheus, on disk: {:.1} bytes a sample", stored_bytes(directory.path())?);
    configure(simulate_agents()?, directory.path())?;
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let mut command = Command::new("prometheus");
    command.current_dir(&directory).args(["--config.file=prometheus.yml", "--log.level=warn"]);
    command.arg("--storage.tsdb.path=data").arg(format!("--web.listen-address={address}"));
    let mut prometheus = command.spawn().context("cannot start prometheus; is it installed?")?;
    let measured = measure(address);
    prometheus.kill()?;
    prometheus.wait()?;
    measured
}

fn measure(prometheus: SocketAddr) -> Result<()> {
    let own = |name: &str| -> Result<f64> {
        let text = get(prometheus, "/metrics")?.text();
        let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        Ok(value.with_context(|| format!("Prometheus has no {name}"))?.parse()?)
    };
    // The first scrape of a series costs more than the rest.
    sleep(SCRAPE_EVERY * 3 / 2);
    let before = own("process_cpu_seconds_total")?;
    sleep(MEASURED);
    let cores = (own("process_cpu_seconds_total")? - before) / MEASURED.as_secs_f64();
    let up: Value = serde_json::from_slice(&get(prometheus, "/api/v1/query?query=sum(up)")?.body)?;
    let scraped = up["data"]["result"][0]["value"][1].as_str().and_then(|it| it.parse().ok());
    ensure!(scraped == Some(HOSTS), "some scrapes failed: {up}");
    let (series, bytes) =
        (own("prometheus_tsdb_head_series")?, own("process_resident_memory_bytes")?);
    println!("Prometheus, {HOSTS} hosts: {series} series, {cores:.2} cores, {:.1} GB", bytes / 1e9);
    Ok(())
}

/// Returns as many series as a real agent has, with labels that are as long.
fn series(host: u64) -> Vec<FakeSeries> {
    let (mut rng, mut all) = (Rng::with_seed(host), Vec::new());
    // Every agent has these. In a healthy one, blind time and "(other)" mostly stand still.
    all.extend((0..20).map(|it| FakeSeries(format!("c2c_still_total{{n=\"{it}\"}}"), 0.0)));
    all.extend((0..8).map(|it| FakeSeries(format!("c2c_health_total{{n=\"{it}\"}}"), rng.f64())));
    for workload in 0..WORKLOADS {
        let mut hex = |digits| String::from_iter((0..digits).map(|_| rng.digit(16)));
        let program = format!("executable=\"/opt/service-{workload}/bin/server\"");
        let home = format!("{program},container=\"{}\",pod=\"{}\"", hex(64), hex(36));
        let verdict = "verdict=\"false-sharing\"";
        let finding = format!("id=\"{workload:016x}\",object=\"Stats\",field=\"Stats.hits\"");
        let names = [
            format!("c2c_profiled_cpu_seconds_total{{{home}}}"),
            format!("c2c_contended_cpu_seconds_total{{{verdict},{home}}}"),
            format!("c2c_wasted_cpu_seconds_total{{{verdict},{home}}}"),
            format!("c2c_removable_cpu_seconds_total{{{home}}}"),
            format!("c2c_finding_wasted_cpu_seconds_total{{{finding},{verdict},{program}}}"),
        ];
        let kept = if workload < FINDINGS { names.len() } else { 1 };
        all.extend(names.into_iter().take(kept).map(|name| FakeSeries(name, rng.f64())));
    }
    all
}

fn simulate_agents() -> Result<SocketAddr> {
    let (listener, start) = (TcpListener::bind("127.0.0.1:0")?, Instant::now());
    let address = listener.local_addr()?;
    let answer = move |stream: TcpStream| -> io::Result<()> {
        let lines = BufReader::new(&stream).lines().map_while(Result::ok);
        let head = String::from_iter(lines.take_while(|line| !line.is_empty()));
        let host = head.split(['=', ' ']).nth(2).and_then(|host| host.parse().ok());
        let mut out = BufWriter::new(&stream);
        write!(out, "HTTP/1.0 200 OK\r\ncontent-type: text/plain; version=0.0.4\r\n\r\n")?;
        for FakeSeries(name, rate) in host.into_iter().flat_map(series) {
            writeln!(out, "{name} {:.6}", rate * start.elapsed().as_secs_f64())?;
        }
        out.flush()
    };
    spawn(move || listener.incoming().for_each(|stream| _ = stream.and_then(answer)));
    Ok(address)
}

/// Writes Prometheus's configuration, with the shipped rules. JSON is valid YAML.
fn configure(agents: SocketAddr, directory: &Path) -> Result<()> {
    let host = |host: u64| {
        let labels = json!({"instance": format!("host-{host}"), "__param_host": host.to_string()});
        json!({"targets": [agents], "labels": labels})
    };
    let job = json!({
        "job_name": "c2c-live",
        "scrape_interval": format!("{}s", SCRAPE_EVERY.as_secs()),
        "static_configs": Vec::from_iter((0..HOSTS).map(host)),
    });
    let all = json!({"rule_files": [root().join("deploy/rules.yml")], "scrape_configs": [job]});
    Ok(fs::write(directory.join("prometheus.yml"), all.to_string())?)
}

/// Returns the bytes on disk for each sample, with its share of the index.
fn stored_bytes(directory: &Path) -> Result<f64> {
    let ((hosts, scrapes), mut rng) = (STORED, Rng::with_seed(1));
    let (text, blocks) = (directory.join("samples"), directory.join("blocks"));
    let (mut out, mut samples) = (BufWriter::new(File::create(&text)?), 0);
    for host in 0..hosts {
        for FakeSeries(name, rate) in series(host) {
            let name = name.replace('{', &format!("{{instance=\"host-{host}\","));
            let mut total = rate * 1e6;
            for second in (0..scrapes).map(|scrape| (SCRAPE_EVERY * scrape).as_secs()) {
                total += rate * rng.f64() * SCRAPE_EVERY.as_secs_f64();
                writeln!(out, "{name} {total:.6} {second}")?;
                samples += 1;
            }
        }
    }
    writeln!(out, "# EOF")?;
    out.flush()?;
    let backfill = ["tsdb", "create-blocks-from", "openmetrics"];
    Command::new("promtool").args(backfill).args([&text, &blocks]).read()?;
    let size = Command::new("du").arg("-sb").arg(&blocks).read()?;
    Ok(size.split('\t').next().unwrap_or_default().parse::<f64>()? / f64::from(samples))
}
