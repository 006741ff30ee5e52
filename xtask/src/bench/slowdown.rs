//! Measures what profiling costs its target, from alternating stretches with and without it.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::support::{compile, quartiles};
use crate::shell::as_root;

const ROUNDS: usize = 25;
const STRETCH: Duration = Duration::from_secs(1);
/// This covers loading the BPF programs, and the first burst of watchpoint windows.
const SETTLING: Duration = Duration::from_secs(2);
/// The agent profiles for this long at a time.
const SPELL: Duration = Duration::from_secs(2);
const DEFAULT_DUTY: f64 = 0.01;

/// Each load has a title, and the arguments for tests/programs/meter.c.
const LOADS: [(&str, &str); 4] = [
    ("private data", "2 16"),
    ("contended data", "2 1"),
    ("500 threads", "500 1"),
    ("60,000 changing mappings", "2 16 30000"),
];

pub fn run(binary: &Path) -> Result<()> {
    let profiler = |pid: &str| {
        let seconds = (SETTLING + STRETCH).as_secs_f64().to_string();
        let mut command = as_root(binary)?;
        command.args(["-o", "/dev/null", "--duration", &seconds, "-p", pid]);
        Ok(command)
    };
    for (title, arguments) in LOADS {
        let rounds = Meter::rounds(arguments, STRETCH, &profiler)?;
        let steady = in_words(slowdown(&rounds, |it| it.steady));
        let settling = in_words(slowdown(&rounds, |it| it.settling));
        println!("slowdown, {title}: steady {steady}; first 2 s {settling}");
        if title.ends_with("data") {
            let alone = quartiles(rounds.iter().map(|it| it.before.tail))[1];
            let profiled = quartiles(rounds.iter().map(|it| it.steady.tail))[1];
            println!(
                "p99.9 of a request, {title}: {profiled:.1} us, beside {alone:.1} us unprofiled"
            );
        }
    }
    Ok(())
}

/// Measures the slowdown under the agent. At the default duty it would be far below the noise. All
/// spells cost alike, so it is derived from spells that follow each other without a rest.
pub fn of_agent(binary: &Path) -> Result<()> {
    let agent = |pid: &str| {
        let seconds = (SETTLING + SPELL).as_secs_f64().to_string();
        let mut command = as_root("timeout".as_ref())?;
        command.args(["--preserve-status", &seconds]).arg(binary).stderr(Stdio::null());
        command.args(["serve", "--listen=127.0.0.1:0", "--duty=100", "-p", pid]);
        Ok(command)
    };
    for (title, arguments) in LOADS {
        let percent = slowdown(&Meter::rounds(arguments, SPELL, &agent)?, |it| it.steady);
        let (in_spells, derived) = (in_words(percent), percent[1] * DEFAULT_DUTY);
        println!("agent's slowdown, {title}: {in_spells} in a spell, so {derived:.3}% by default");
    }
    Ok(())
}

/// Returns the quartiles of the slowdown, in percent.
fn slowdown(rounds: &[MeterRound], profiled: fn(&MeterRound) -> MeterReading) -> [f64; 3] {
    let alone = |round: &MeterRound| (round.before.rate + round.after.rate) / 2.0;
    quartiles(rounds.iter().map(|round| 100.0 * (1.0 - profiled(round).rate / alone(round))))
}

fn in_words([low, middle, high]: [f64; 3]) -> String {
    format!("{middle:.2}% (quartiles {low:.2} to {high:.2})")
}

/// Makes the command that profiles a process, and ends by itself.
type Profiler<'a> = &'a dyn Fn(&str) -> Result<Command>;

/// The meter's rate of work, and the 99.9th percentile of its latency, over one stretch.
#[derive(Clone, Copy)]
struct MeterReading {
    rate: f64,
    tail: f64,
}

struct MeterRound {
    before: MeterReading,
    settling: MeterReading,
    steady: MeterReading,
    after: MeterReading,
}

/// A running target that reports its own speed. It ends when its standard input is closed.
struct Meter(Child);

impl Meter {
    /// Runs the meter through all rounds. Each measures for `steady`, once the profiler has
    /// settled.
    fn rounds(arguments: &str, steady: Duration, profiler: Profiler) -> Result<Vec<MeterRound>> {
        let mut command = Command::new(compile("meter")?);
        command.args(arguments.split(' '));
        let mut meter = Self(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?);
        // The first round's baseline must not include the meter's own start.
        meter.measure(STRETCH)?;
        let rounds = (0..ROUNDS).map(|_| meter.round(steady, profiler)).collect();
        meter.0.wait()?;
        rounds
    }

    fn round(&mut self, steady: Duration, profiler: Profiler) -> Result<MeterRound> {
        let before = self.measure(STRETCH / 2)?;
        let mut command = profiler(&self.0.id().to_string())?;
        let mut profiler = command.stdout(Stdio::null()).spawn()?;
        let (settling, steady) = (self.measure(SETTLING)?, self.measure(steady)?);
        ensure!(profiler.wait()?.success(), "{command:?} failed");
        // The kernel frees the maps a little later.
        sleep(STRETCH / 10);
        Ok(MeterRound { before, settling, steady, after: self.measure(STRETCH / 2)? })
    }

    fn measure(&mut self, time: Duration) -> Result<MeterReading> {
        self.read()?;
        sleep(time);
        self.read()
    }

    fn read(&mut self) -> Result<MeterReading> {
        let (input, output) =
            self.0.stdin.as_mut().zip(self.0.stdout.as_mut()).context("no pipes")?;
        writeln!(input)?;
        let mut line = String::new();
        BufReader::new(output).read_line(&mut line)?;
        let (rate, tail) = line.trim().split_once(' ').context("the meter has ended")?;
        Ok(MeterReading { rate: rate.parse()?, tail: tail.parse()? })
    }
}
