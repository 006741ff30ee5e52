use c2c_model::Verdict::{self, FalseSharing, Mixed, TrueSharing, Unconfirmed};
use c2c_model::*;

use super::*;
use crate::count::RECENT_SECONDS;
use crate::schedule::{Allowance, nominate};
use crate::watch::confirms;

const LINE: u64 = 0x1000;
const CODE: u64 = 0x40_0000;
const MILLISECOND: u64 = 1_000_000;

/// `script` is a round of accesses such as `Aw0 Br8`: a thread, what it does (read, write, add or
/// lock) and the offset of four bytes. Thread A is on CPU 0, B on CPU 1, and a on B's CPU.
fn window(line: u64, script: &str, rounds: usize) -> Vec<Hit> {
    let hit = |(index, word): (usize, &str)| {
        let (thread, action) = (word.as_bytes()[0], word.as_bytes()[1]);
        let kind = match action {
            b'r' => Kind::Load,
            b'w' => Kind::Store,
            _ => Kind::Rmw,
        };
        let atomicity = match action {
            b'l' => Atomicity::Acquires,
            b'a' => Atomicity::Counts,
            _ => Atomicity::Plain,
        };
        let address = Address(line + word[2..].parse::<u64>().unwrap());
        Hit {
            time: Time(index as u64 * 2000),
            pid: Pid(1),
            tid: Tid(thread.into()),
            cpu: Cpu((thread != b'A').into()),
            code: Address(CODE),
            stack: None,
            returns: None,
            operand: Operand { address, size: 4, kind, atomicity },
            exact: true,
            leads_to: None,
        }
    };
    script.split(' ').collect::<Vec<_>>().repeat(rounds).into_iter().enumerate().map(hit).collect()
}

fn row(thread: u8, address: u64, count: u64) -> Row {
    Row {
        pid: Pid(1),
        tid: Tid(thread.into()),
        cpu: Cpu((thread != b'A').into()),
        first: Time(0),
        last: Time(1000 * MILLISECOND),
        code: Address(CODE),
        stack: None,
        returns: None,
        count,
        in_parallel: count,
        sampled: Sampled::Access(Operand {
            address: Address(address),
            size: 4,
            kind: Kind::Rmw,
            atomicity: Atomicity::Counts,
        }),
    }
}

fn visit(line: u64, hits: Vec<Hit>) -> Visit {
    let (pid, code) = (Pid(1), Address(CODE));
    Visit {
        time: Time(0),
        pid,
        code,
        address: Address(line),
        windows: vec![Window { hits, ..Window::default() }],
        long_window: None,
        coverage: 1.0,
        busyness: Busyness::default(),
    }
}

fn batch(rows: Vec<Row>, visits: Vec<Visit>) -> Batch {
    let total = rows.iter().map(|row| row.count).sum();
    Batch {
        rows,
        visits,
        timer_samples: Samples { total, ..Samples::default() },
        ..Batch::default()
    }
}

/// Each finding's verdict, weighted samples and number of lines.
fn findings(batch: &Batch) -> Vec<(Verdict, u64, usize)> {
    let mut profile = Profile::new(&Run::default());
    profile.add(batch);
    profile.finish();
    summary(&profile, profile.totals(), Span::Totals)
}

fn summary(profile: &Profile, tally: &SampleTally, span: Span) -> Vec<(Verdict, u64, usize)> {
    let groups = profile.judge(tally, span);
    groups
        .iter()
        .map(|it| (it.cost.verdict(), it.cost.time.round() as u64, it.line_count))
        .collect()
}

#[test]
fn verdicts_from_windows() {
    let cases = [
        ("two counters", "Aa0 Ba8", Some(FalseSharing)),
        ("two counters in one word", "Aa0 Ba4", Some(FalseSharing)),
        ("a reader beside a writer", "Ar0 Bw56", Some(FalseSharing)),
        ("one counter", "Aa0 Ba0", Some(TrueSharing)),
        ("a flag and its reader", "Aw0 Br0", Some(TrueSharing)),
        ("a message in two words", "Aw0 Br8 Aw8 Br0", Some(TrueSharing)),
        ("a counter beside settings", "Aa0 Ba0 Ar8 Ba0 Aa0 Br8", Some(Mixed)),
        ("a lock that reads its own kind", "Ar16 Bl0 Al0 Br16 Al0 Bl0", Some(TrueSharing)),
        ("a holder's data, and a waiter", "Al0 Bl0 Aw8 Br0 Aw0 Br0", Some(TrueSharing)),
        ("a lock beside another's data", "Al0 Bw8 Aw0 Bw8", Some(FalseSharing)),
        ("a lock beside its users' own counters", "Al0 Ba16 Aa8 Bl0", Some(Mixed)),
        ("only readers", "Ar0 Br0", None),
        ("one CPU", "Ba0 aa8", None),
        ("one thread", "Aa0 Aa8", None),
    ];
    for (name, script, verdict) in cases {
        let visits = vec![visit(LINE, window(LINE, script, 10)); 3];
        let found = findings(&batch(vec![row(b'A', LINE, 100)], visits));
        assert_eq!(found, Vec::from_iter(verdict.map(|verdict| (verdict, 100, 1))), "{name}");
    }
}

#[test]
fn bytes_64_apart_are_different_bytes_of_a_long_line() {
    let geometry = Geometry { line: LineSize::LONGEST, ..Geometry::default() };
    let mut profile = Profile::new(&Run { geometry, ..Run::default() });
    let rows = vec![row(b'A', LINE, 60), row(b'B', LINE + 64, 40)];
    profile.add(&batch(rows, vec![visit(LINE, window(LINE, "Aa0 Ba64", 10))]));
    profile.finish();
    assert_eq!(summary(&profile, profile.totals(), Span::Totals), [(FalseSharing, 100, 1)]);
}

#[test]
fn a_mutex_is_true_sharing_in_a_window_that_lacks_its_lock_word() {
    // Each field has an instruction of its own, wherever the mutex is.
    let mutexes = |script, starts: [u64; 2]| {
        let mut hits = window(LINE, script, 10);
        for hit in &mut hits {
            hit.code = hit.code.plus(hit.operand.address.0 - LINE);
            hit.operand.address.0 += starts[usize::from(hit.cpu.0)];
        }
        visit(LINE, hits)
    };
    let verdict = |starts| {
        let mut visits = vec![mutexes("Ar16 Bl0 Bw8 Ba0 Al0 Br16 Aw8 Aa0", [0, 0])];
        visits.extend(vec![mutexes("Ar16 Bw8 Aw8 Br16", starts); 20]);
        findings(&batch(vec![row(b'A', LINE, 100)], visits))[0].0
    };
    assert_eq!(verdict([24, 24]), TrueSharing);
    assert_eq!(verdict([0, 40]), FalseSharing);
}

#[test]
fn the_reserve_pays_only_for_a_first_look_at_a_busy_line() {
    let nominates = |stride: u64, visits: usize, allowance| {
        let sample = |index| RecentSample {
            time: Time(0),
            pid: Pid(1),
            tid: Tid(1),
            cpu: Cpu(0),
            code: Address(CODE),
            address: Some(Address(LINE + stride * index)),
            loaded: false,
        };
        let recent = Vec::from_iter((0..8).map(sample));
        let mut profile = Profile::new(&Run::default());
        profile.add(&batch(Vec::new(), vec![visit(LINE, Vec::new()); visits]));
        let (now, mut rng) = (Time(30 * MILLISECOND), fastrand::Rng::with_seed(1));
        nominate(&profile, &recent, allowance, now, &mut rng).is_some()
    };
    assert!(nominates(0, 0, Allowance::Urgent) && nominates(0, 2, Allowance::Urgent));
    assert!(!nominates(0, 3, Allowance::Urgent) && nominates(0, 3, Allowance::Any));
    assert!(!nominates(64, 0, Allowance::Urgent) && nominates(64, 0, Allowance::Any));
}

#[test]
fn a_long_window_tells_random_touches_from_steady_turns() {
    let random = |a: &str, b: &str| {
        let touch = |who| if who == 'A' { a } else { b };
        Vec::from_iter("ABBABAAABBABABBBAABABBAAB".chars().map(touch)).join(" ")
    };
    let cases = [
        ("a column for each thread", random("Aa0", "Ba8"), Some(FalseSharing)),
        ("a reader beside a writer", random("Ar0", "Bw8"), Some(FalseSharing)),
        ("one table for all", random("Aa0", "Ba0"), Some(TrueSharing)),
        ("only readers", random("Ar0", "Br8"), None),
        ("one CPU", random("aa0", "Ba8"), None),
        ("a handoff", ["Aw0 Br0"; 12].join(" "), None),
        ("phases", ["Aw0 Aw0 Bw8"; 12].join(" "), None),
        ("uneven phases", random("Aw0 Aw0 Aw0", "Bw8 Bw8 Bw8"), None),
        ("a rare reader", "Aa0 Aa0 Br8 Aa0 Aa0 Aa0 Br8 Aa0 Br8 Aa0".into(), None),
    ];
    for (name, script, verdict) in cases {
        let mut hits = window(LINE, &script, 1);
        hits.iter_mut().for_each(|hit| hit.time.0 *= 500);
        let long_window = Some(Window { hits, ..Window::default() });
        let visits = vec![Visit { long_window, ..visit(LINE, Vec::new()) }; 3];
        let found = findings(&batch(vec![row(b'A', LINE, 100)], visits));
        assert_eq!(found, Vec::from_iter(verdict.map(|verdict| (verdict, 100, 1))), "{name}");
    }
}

#[test]
fn a_rare_visitor_confirms_nothing() {
    let script = format!("{}Br8", "Aa0 ".repeat(10));
    assert!(!confirms(&window(LINE, &script, 3), Busyness::default()));
}

#[test]
fn a_visitor_must_come_often_enough_to_explain_the_owners_time() {
    // A hit takes 12 microseconds. The owner does nothing else, and the visitor pauses between.
    let confirms = |pause_ns: u64, owners_share| {
        let paced = |script, hits: u16, gap: u64| {
            let hits = window(LINE, script, hits.into()).into_iter().enumerate();
            hits.map(move |(index, hit)| Hit { time: Time(gap / 2 + index as u64 * gap), ..hit })
        };
        let owner = paced("Aa0", SAMPLED_WORD_HIT_LIMIT, 12_000);
        let mut hits: Vec<_> =
            owner.chain(paced("Br8", WORD_HIT_LIMIT, 12_000 + pause_ns)).collect();
        hits.sort_by_key(|hit| hit.time);
        confirms(&hits, Busyness { first: owners_share, second: 0.0 })
    };
    assert!(confirms(200, 1.0) && confirms(10_000, 0.05));
    assert!(!confirms(10_000, 1.0) && !confirms(30_000, 0.2));
}

#[test]
fn the_timer_alone_only_suspects_and_quiet_windows_clear() {
    let rows = vec![row(b'A', LINE, 60), row(b'B', LINE + 8, 40)];
    assert_eq!(findings(&batch(rows.clone(), vec![])), [(Unconfirmed, 100, 1)]);
    assert_eq!(findings(&batch(rows, vec![visit(LINE, vec![]); 2])), []);
}

#[test]
fn kernel_data_is_judged_from_samples_alone() {
    let line = 0xffff_8880_0000_1000;
    let rows = |other| vec![row(b'A', line, 60), row(b'B', line + other, 40)];
    assert_eq!(findings(&batch(rows(8), vec![])), [(FalseSharing, 100, 1)]);
    assert_eq!(findings(&batch(rows(0), vec![])), [(TrueSharing, 100, 1)]);
}

#[test]
fn a_few_windows_speak_for_an_array_but_not_for_a_hot_line() {
    let line = |index: u64| LINE + 64 * index;
    let mut rows: Vec<_> = (0..400).map(|index| row(b'A', line(index), 2)).collect();
    rows.push(row(b'A', line(1000), 200));
    let confirming = (0..3).map(|index| visit(line(index), window(line(index), "Aa0 Ba8", 10)));
    let visits = confirming.chain([visit(line(3), vec![])]).collect();
    assert_eq!(findings(&batch(rows, visits)), [(FalseSharing, 600, 400)]);
}

#[test]
fn samples_from_before_the_recipe_count_towards_time() {
    let rows = vec![row(b'A', LINE, 80), Row { sampled: Sampled::Early, ..row(b'A', 0, 20) }];
    let visits = vec![visit(LINE, window(LINE, "Aa0 Ba8", 10))];
    assert_eq!(findings(&batch(rows, visits)), [(FalseSharing, 100, 1)]);
}

#[test]
fn a_fixed_problem_fades_from_the_recent_seconds_but_not_from_the_totals() {
    let mut profile = Profile::new(&Run::default());
    profile.add(&batch(vec![row(b'A', LINE, 100)], vec![visit(LINE, window(LINE, "Aa0 Ba8", 10))]));
    profile.end_second();
    assert_eq!(summary(&profile, &profile.recent(), Span::Recent), [(FalseSharing, 100, 1)]);
    (0..RECENT_SECONDS).for_each(|_| profile.end_second());
    assert_eq!(summary(&profile, &profile.recent(), Span::Recent), []);
    assert_eq!(summary(&profile, profile.totals(), Span::Totals), [(FalseSharing, 100, 1)]);
}

#[test]
fn dropping_cold_lines_keeps_their_findings_time() {
    let mut profile = Profile::new(&Run::default());
    let visits = vec![visit(LINE, window(LINE, "Aa0 Ba8", 10))];
    profile.add(&batch((0..50_000).map(|index| row(b'A', LINE + 64 * index, 1)).collect(), visits));
    profile.end_second();
    assert!(profile.totals().lines.len() < 10_000);
    assert_eq!(summary(&profile, profile.totals(), Span::Totals)[0].1, 50_000);
}
