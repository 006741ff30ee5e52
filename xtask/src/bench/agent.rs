//! Measures the agent's own CPU time and memory at its default duty, while it is scraped.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::probe::Probe;
use super::support::compile;
use crate::http::{address_in, get};
use crate::shell::as_root;

const SCRAPE_EVERY: Duration = Duration::from_secs(15);
const ROUTES: [&str; 4] = ["/metrics", "/debug/pprof/contention?seconds=1", "/snapshot", "/"];

pub fn footprint(binary: &Path, minutes: u32) -> Result<()> {
    let duration = Duration::from_secs(60) * minutes;
    let mut command = as_root("env".as_ref())?;
    Probe::prepare(&mut command)?;
    // The agent ends with its target.
    command.arg(binary).args(["serve", "--listen=127.0.0.1:0", "--"]).arg(compile("churn")?);
    command.arg((duration + 2 * SCRAPE_EVERY).as_secs().to_string());
    let mut agent = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
    let mut log = BufReader::new(agent.stderr.take().context("no pipe")?).lines();
    let first = log.next().context("the agent said nothing")??;
    let address = address_in(&first).with_context(|| first.clone())?;
    let (probe, start) = (Probe::find()?, Instant::now());
    for tenth in 1..=10 {
        while start.elapsed() < duration * tenth / 10 {
            for route in ROUTES {
                ensure!(get(address, route)?.status == 200, "the agent refused {route}");
            }
            sleep(SCRAPE_EVERY - Duration::from_secs(1));
        }
        let (minute, memory) = (f64::from(minutes * tenth) / 10.0, probe.memory()?);
        let percent = 100.0 * probe.cpu_time()?.div_duration_f64(start.elapsed());
        println!(
            "agent under churn, minute {minute}: {memory}; {percent:.3}% of a core since its start"
        );
    }
    let metrics = get(address, "/metrics")?.text();
    let is_wanted = |line: &&str| {
        ["c2c_spells", "c2c_agent_cpu", "c2c_finding"].iter().any(|it| line.starts_with(it))
    };
    metrics.lines().filter(is_wanted).for_each(|line| println!("{line}"));
    ensure!(agent.wait()?.success(), "the agent failed");
    Ok(())
}
