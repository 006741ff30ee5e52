//! What profiling costs its target, from alternating stretches with and without it.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::{compile, quartiles};
use crate::shell::as_root;

const ROUNDS: usize = 25;
const STRETCH: Duration = Duration::from_secs(1);
/// Loading the BPF programs, and the first burst of watchpoint windows.
const SETTLING: Duration = Duration::from_secs(2);

pub fn run(binary: &Path) -> Result<()> {
    let program = compile("meter")?;
    for (title, arguments) in [
        ("private data", "2 16"),
        ("contended data", "2 1"),
        ("500 threads", "500 1"),
        ("60,000 changing mappings", "2 16 30000"),
    ] {
        let mut command = Command::new(&program);
        command.args(arguments.split(' '));
        let mut meter = Meter(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?);
        // The first round's baseline must not include the meter's own start.
        meter.measure(STRETCH)?;
        let rounds = (0..ROUNDS).map(|_| meter.round(binary)).collect::<Result<Vec<_>>>()?;
        meter.0.wait()?;

        let slowdown = |profiled: fn(&Round) -> Reading| {
            let percent = |round: &Round| {
                100.0 * (1.0 - 2.0 * profiled(round).rate / (round.before.rate + round.after.rate))
            };
            let [low, middle, high] = quartiles(rounds.iter().map(percent));
            format!("{middle:.2}% (quartiles {low:.2} to {high:.2})")
        };
        println!(
            "slowdown, {title}: steady {}; first 2 s {}",
            slowdown(|it| it.steady),
            slowdown(|it| it.settling)
        );
        if title.ends_with("data") {
            let tail = |reading: fn(&Round) -> Reading| {
                quartiles(rounds.iter().map(|it| reading(it).tail))[1]
            };
            let (alone, profiled) = (tail(|it| it.before), tail(|it| it.steady));
            println!(
                "p99.9 of a request, {title}: {profiled:.1} us, beside {alone:.1} us unprofiled"
            );
        }
    }
    Ok(())
}

#[derive(Clone, Copy)]
struct Reading {
    rate: f64,
    tail: f64,
}

struct Round {
    before: Reading,
    settling: Reading,
    steady: Reading,
    after: Reading,
}

/// It ends when its standard input is closed.
struct Meter(Child);

impl Meter {
    fn round(&mut self, binary: &Path) -> Result<Round> {
        let before = self.measure(STRETCH / 2)?;
        let seconds = (SETTLING + STRETCH).as_secs_f64().to_string();
        let mut command = as_root(binary)?;
        command.args(["-o", "/dev/null", "--duration", &seconds, "-p", &self.0.id().to_string()]);
        let mut profiler = command.stdout(Stdio::null()).spawn()?;
        let (settling, steady) = (self.measure(SETTLING)?, self.measure(STRETCH)?);
        ensure!(profiler.wait()?.success(), "{command:?} failed");
        // The kernel frees the maps a little later.
        sleep(STRETCH / 10);
        Ok(Round { before, settling, steady, after: self.measure(STRETCH / 2)? })
    }

    fn measure(&mut self, time: Duration) -> Result<Reading> {
        self.read()?;
        sleep(time);
        self.read()
    }

    fn read(&mut self) -> Result<Reading> {
        let (input, output) =
            self.0.stdin.as_mut().zip(self.0.stdout.as_mut()).context("no pipes")?;
        writeln!(input)?;
        let mut line = String::new();
        BufReader::new(output).read_line(&mut line)?;
        let (rate, tail) = line.trim().split_once(' ').context("the meter has ended")?;
        Ok(Reading { rate: rate.parse()?, tail: tail.parse()? })
    }
}
