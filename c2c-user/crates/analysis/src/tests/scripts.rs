//! Made-up observations, written as short scripts. The tests of findings use these too.

use std::time::Duration;

use c2c_model::*;

pub const LINE: u64 = 0x1000;
pub const CODE: u64 = 0x40_0000;
pub const SECOND: u64 = 1_000_000_000;
/// Each of the two threads has this many.
pub const SAMPLES_A_SECOND: u64 = 400;
pub const TRAP_NS: u64 = 4000;

pub fn run() -> Run {
    Run {
        sources: vec![SampleSource::Timer],
        timer_period: Some(Duration::from_nanos(SECOND / SAMPLES_A_SECOND)),
        ..Run::default()
    }
}

/// Parses a word such as `Aw8`: a thread, what it does and the offset of four bytes. It reads,
/// writes, increments, adds atomically, exchanges or probes. Thread A is on CPU 0, and the others
/// on CPU 1.
pub fn parse(line: u64, word: &str) -> (Tid, Cpu, Operand) {
    let (thread, action) = (word.as_bytes()[0], word.as_bytes()[1]);
    let kind = match action {
        b'r' | b'p' => AccessKind::Load,
        b'w' => AccessKind::Store,
        _ => AccessKind::Rmw,
    };
    let is_atomic = matches!(action, b'a' | b'x');
    let offset = word[2..].trim_end_matches('+').parse::<i64>().unwrap();
    let address = Address(line.wrapping_add_signed(offset));
    let (tid, cpu) = (Tid(thread.into()), Cpu((thread != b'A').into()));
    (tid, cpu, Operand { address, size: 4, kind, is_atomic })
}

/// Returns the hits of a script, which is one round of such words. A `+` after a word says that its
/// code runs straight on to its thread's next access.
pub fn hits(line: u64, script: &str, rounds: usize) -> Vec<Hit> {
    let round: Vec<_> = script.split(' ').zip(0..).collect();
    let hit = |((word, step), index): ((&str, u64), u64)| {
        let (tid, cpu, operand) = parse(line, word);
        let straight_bytes = if word.ends_with('+') { 100 } else { 0 };
        let outcome = if word.as_bytes()[1] == b'p' { Outcome::Unused } else { Outcome::Unknown };
        Hit {
            time: Time(index * TRAP_NS / 2),
            pid: Pid(1),
            tid,
            cpu,
            code: Address(CODE + step),
            stack: None,
            returns: None,
            operand,
            exact: true,
            leads_to: None,
            context: CodeContext { straight_bytes, outcome, sweeps: false },
        }
    };
    round.repeat(rounds).into_iter().zip(0..).map(hit).collect()
}

/// Returns a window that closes with its last hit, and that no limit cuts short.
pub fn window(hits: Vec<Hit>) -> Window {
    let armed = |cpu| Armed { watched: Watched::Cpu(Cpu(cpu)), time: Time(0), hit_limit: MAX_HITS };
    Window {
        armed: vec![armed(0), armed(1)],
        closed: hits.last().map(|hit| hit.time).unwrap_or_default(),
        traps: LineSize::default().words().map(|word| (word, 0)).collect(),
        met_new_code: false,
        hits,
    }
}

pub fn visit(line: u64, hits: Vec<Hit>) -> Visit {
    Visit {
        time: Time(0),
        pid: Pid(1),
        code: Address(CODE),
        address: Address(line),
        windows: vec![window(hits)],
        coverage: 1.0,
        activity: Activity::default(),
    }
}

pub fn visits(script: &str) -> Vec<Visit> {
    vec![visit(LINE, hits(LINE, script, 10)); 3]
}

pub fn row(line: u64, word: &str, count: u64) -> SampleRow {
    let (tid, cpu, operand) = parse(line, word);
    SampleRow {
        pid: Pid(1),
        tid,
        cpu,
        first: Time(0),
        last: Time(SECOND),
        code: Address(CODE),
        stack: None,
        returns: None,
        count,
        in_parallel: count,
        sampled: Sampled::Access(operand),
    }
}

/// Returns the first second of threads A and B, which spend the rest of their time at no access.
pub fn second(mut rows: Vec<SampleRow>, visits: Vec<Visit>) -> Batch {
    for word in ["Ar0", "Br0"] {
        let rest = SampleRow { sampled: Sampled::Elsewhere, ..row(0, word, 0) };
        let own: u64 = rows.iter().filter(|row| row.tid == rest.tid).map(|row| row.count).sum();
        rows.push(SampleRow { count: SAMPLES_A_SECOND.saturating_sub(own), ..rest });
    }
    let timer_samples =
        Samples { total: rows.iter().map(|row| row.count).sum(), ..Samples::default() };
    Batch { time: Time(SECOND), rows, visits, timer_samples, ..Batch::default() }
}

/// Returns a second with windows on so many other lines that earlier ones have to be forgotten.
pub fn many_other_visits() -> Batch {
    let elsewhere = |index: u64| {
        let line = (1 << 32) + 64 * index;
        Visit { code: Address(CODE * 2 + index), ..visit(line, hits(line, "Aa0 Ba0", 4)) }
    };
    second(vec![], (0..5000).map(elsewhere).collect())
}
