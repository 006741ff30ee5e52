use c2c_model::Verdict::{FalseSharing, Mixed, TrueSharing, Unconfirmed};

use super::*;

fn busy() -> Vec<SampleRow> {
    vec![row(LINE, "Aa0", 100), row(LINE, "Ba0", 100)]
}

fn verdict(visits: Vec<Visit>) -> Option<Verdict> {
    findings(&second(busy(), visits)).first().map(|(verdict, ..)| *verdict)
}

#[test]
fn a_verdict_is_what_another_layout_would_save() {
    let polling = |own, other| format!("{own}a8 {}", format!("{other}r0 {own}r0 ").repeat(3));
    let lists = format!("{}{}", polling('A', 'B'), polling('B', 'A'));
    for (name, script, expected) in [
        ("two counters", "Aa0 Ba8", Some(FalseSharing)),
        ("two counters in one word", "Aa0 Ba4", Some(FalseSharing)),
        ("a reader beside a writer", "Ar0 Bw56", Some(FalseSharing)),
        ("one counter", "Aa0 Ba0", Some(TrueSharing)),
        ("a flag and its reader", "Aw0 Br0", Some(TrueSharing)),
        ("a message in two words", "Aw0+ Br0+ Aw8 Br8", Some(TrueSharing)),
        ("a counter beside settings", "Aa0 Br8 Ba0 Ar8", Some(Mixed)),
        ("a count, and at once a read of its object", "Aa0+ Ba0+ Ar8 Br8", Some(Mixed)),
        ("a lock with its data", "Ax0+ Br0 Ai8+ Br0 Aw0 Bx0+ Ar0 Bi8+ Ar0 Bw0", Some(TrueSharing)),
        ("a spinner beside a long update", "Ai8 Br0 Ai8 Br0 Ai8 Br0 Ai8 Br0", Some(FalseSharing)),
        (
            "an exchange that is no lock",
            "Ax0 Br0 Ai8 Br0 Ai8 Br0 Ai8 Br0 Ai8 Br0 Ai8 Br0 Ai8 Br0 Ai8 Br0",
            Some(FalseSharing),
        ),
        ("a word that is polled, beside one that is changed", lists.trim_end(), Some(Mixed)),
        ("a check for nil on another's counter", "Ap0+ Bp0 Aa0", Some(FalseSharing)),
        ("a field that starts in the line before", "Ai-2 Bi2", Some(FalseSharing)),
        ("only readers", "Ar0 Br0", None),
        ("one CPU", "Ba0 Ca8", None),
        ("one thread", "Aa0 Aa8", None),
    ] {
        assert_eq!(verdict(visits(script)), expected, "{name}");
    }
}

#[test]
fn an_unrolled_loop_of_atomics_is_not_one_long_touch() {
    let round = hits(LINE, "Aa0+ Ba0+ ".repeat(15).trim_end(), 1);
    assert_eq!(verdict(vec![visit(LINE, round); 3]), Some(TrueSharing));
}

#[test]
fn the_layout_parts_only_what_has_to_be_parted() {
    let profile = profile(&second(busy(), visits("Ar0 Br0 Ar8 Br8 Aa16 Ba24 Ai32 Br0")));
    let line = report(&profile, profile.totals()).lines.remove(0);
    let mut layout =
        Vec::from_iter(line.accesses.iter().map(|it| (it.offset, it.advised_line.unwrap())));
    layout.dedup();
    assert_eq!(layout, [(0, 0), (8, 0), (16, 1), (24, 2), (32, 1)]);
}

#[test]
fn a_table_that_all_threads_write_at_random_is_true_sharing() {
    for seed in 0..50 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut random = |_| {
            let word = |_| format!("{}a{}", ['A', 'B'][rng.usize(..2)], 4 * rng.u8(..8));
            visit(LINE, hits(LINE, &Vec::from_iter((0..100).map(word)).join(" "), 1))
        };
        assert_eq!(verdict((0..8).map(&mut random).collect()), Some(TrueSharing), "seed {seed}");
    }
}

#[test]
fn bytes_64_apart_are_different_bytes_of_a_long_line() {
    let geometry = Geometry { line: LineSize::LONGEST, ..Geometry::default() };
    let mut profile = Profile::new(&Run { geometry, ..run() });
    profile.add(&second(vec![row(LINE, "Aa0", 60), row(LINE, "Ba64", 40)], visits("Aa0 Ba64")));
    profile.finish();
    assert_eq!(summary(&profile, profile.totals()), [(FalseSharing, 100, 1)]);
}

#[test]
fn another_processes_hits_at_the_same_address_confirm_nothing() {
    let mut visits = visits("Aa0 Ba8");
    let all = visits.iter_mut().flat_map(|visit| &mut visit.windows[0].hits);
    all.for_each(|hit| hit.pid = Pid(1 + u32::from(hit.cpu.0)));
    assert_eq!(verdict(visits), None);
}

#[test]
fn hits_of_unknown_bytes_never_make_true_sharing() {
    let mut visits = visits("Aw0 Br0");
    let all = visits.iter_mut().flat_map(|visit| &mut visit.windows[0].hits);
    all.for_each(|hit| hit.exact = hit.operand.kind.writes());
    assert_eq!(verdict(visits), Some(Unconfirmed));
}

#[test]
fn the_timer_alone_only_suspects_and_quiet_windows_clear() {
    let rows = vec![row(LINE, "Aa0", 60), row(LINE, "Ba8", 40)];
    let with =
        |visits| Vec::from_iter(findings(&second(rows.clone(), visits)).iter().map(|it| it.0));
    assert_eq!(with(vec![]), [Unconfirmed]);
    assert_eq!(
        with(vec![visit(LINE, vec![]); 5]),
        [Unconfirmed],
        "a line out of use shows nothing"
    );
    assert_eq!(with(visits("Aa0")), []);
}

#[test]
fn kernel_data_is_judged_from_samples_alone() {
    let line = 0xffff_8880_0000_1000;
    let with = |other| findings(&second(vec![row(line, "Aa0", 60), row(line, other, 40)], vec![]));
    assert_eq!([with("Ba8"), with("Ba0")], [[(FalseSharing, 100, 1)], [(TrueSharing, 100, 1)]]);
}

#[test]
fn a_kernel_lock_whose_release_was_never_sampled_is_not_called_false_sharing() {
    let line = 0xffff_8880_0000_1000;
    let rows = vec![row(line, "Aa0", 40), row(line, "Ba0", 40), row(line, "Ar8", 20)];
    assert_eq!(findings(&second(rows, vec![])), [(Unconfirmed, 100, 1)]);
}

#[test]
fn a_few_windows_speak_for_an_array_but_not_for_a_hot_line() {
    let line = |index: u64| LINE + 64 * index;
    let mut rows: Vec<_> = (0..160).map(|index| row(line(index), "Aa0", 2)).collect();
    rows.push(row(line(1000), "Ba0", 200));
    let visit = |index, script| visit(line(index), hits(line(index), script, 10));
    let visits = (0..3).map(|index| visit(index, "Aa0 Ba8")).chain([visit(3, "Aa0")]).collect();
    assert_eq!(findings(&second(rows, visits)), [(FalseSharing, 240, 160)]);
}

#[test]
fn other_lines_quiet_windows_do_not_clear_a_hot_line() {
    let quiet = (1..9).map(|index| visit(LINE + 64 * index, hits(LINE + 64 * index, "Aa0", 10)));
    let rows = vec![row(LINE, "Aa0", 60), row(LINE, "Ba8", 40)];
    assert_eq!(findings(&second(rows, quiet.collect())), [(Unconfirmed, 100, 1)]);
}

#[test]
fn a_sample_that_straddles_two_lines_counts_in_the_contended_one() {
    let rows = vec![row(LINE, "Ai-2", 50), row(LINE, "Bi2", 50)];
    assert_eq!(findings(&second(rows, visits("Ai-2 Bi2"))), [(FalseSharing, 100, 1)]);
}

#[test]
fn windows_on_lines_that_were_never_sampled_speak_for_their_instruction() {
    let rows = (1..=200).map(|index| row(LINE + 128 * index, "Aa0", 1)).collect();
    assert_eq!(findings(&second(rows, visits("Aa0 Ba8"))), [(FalseSharing, 200, 201)]);
}

#[test]
fn windows_that_see_nothing_of_a_line_that_keeps_being_sampled_do_not_clear_it() {
    let unwatched = |visits| {
        let profile = profile(&second(vec![row(LINE, "Aa0", 300)], visits));
        report(&profile, profile.totals()).executables[0].unwatched_samples
    };
    assert_eq!(unwatched(visits("Aa0")), 0);
    assert_eq!(unwatched(vec![visit(LINE, Vec::new()); 5]), 300);
}

/// Returns a visit in which both threads use up their hits on the lock's word, mostly by spinning.
fn spinning(words: usize, script: &str, rounds: usize) -> Visit {
    let mut visit = visit(LINE, hits(LINE, script, rounds));
    let window = &mut visit.windows[0];
    window.traps.truncate(words);
    window.armed.iter_mut().for_each(|armed| armed.hit_limit = MIN_HITS);
    visit
}

#[test]
fn a_verdict_stands_until_wider_windows_have_seen_enough_to_replace_it() {
    let spins = "Ar0 Br0 ".repeat(8);
    let narrow = spinning(2, &format!("Ax0 Br0 Ai8 Aw0 Bx0 Ar0 Bi8 Bw0 {spins}Ar0"), 2);
    let wide = spinning(4, &format!("Ax0 Br0 Ai24 {spins}{spins}Ar0"), 1);
    let after = |count| verdict([vec![narrow.clone(); 3], vec![wide.clone(); count]].concat());
    assert_eq!([0, 1].map(after), [Some(TrueSharing); 2]);
    assert_eq!(after(6), Some(Mixed));
}
