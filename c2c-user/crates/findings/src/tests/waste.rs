use super::*;

fn waste_of(rows: Vec<SampleRow>, hits: Vec<Hit>) -> f64 {
    waste(&profile(&second(rows, vec![visit(LINE, hits); 3])))
}

/// Each thread's hits come so many nanoseconds apart.
fn paced(threads: [(&str, u64); 2], length_ns: u64) -> Vec<Hit> {
    let own = |(script, gap): (&str, u64)| {
        let hits = hits(LINE, script, (length_ns / gap) as usize).into_iter().zip(0..);
        hits.map(move |(hit, index)| Hit { time: Time(gap / 2 + index * gap), ..hit })
    };
    let mut hits: Vec<_> = threads.into_iter().flat_map(own).collect();
    hits.sort_by_key(|hit| hit.time);
    hits
}

#[test]
fn the_time_at_busy_accesses_is_waste_but_for_what_they_take_anyway() {
    let rows = vec![row(LINE, "Aa0", 200), row(LINE, "Ba8", 200)];
    // Half of the time, at 60 ns for a transfer and 5 for the access.
    assert_eq!(waste_of(rows, hits(LINE, "Aa0 Ba8", 10)).round(), 46.0);
}

#[test]
fn an_owner_loses_only_what_its_visitor_comes_often_enough_to_take() {
    let with_visitor = |pause_ns: u64, samples| {
        let hits = paced([("Aa0", TRAP_NS), ("Br8", TRAP_NS + pause_ns)], 500_000);
        waste_of(vec![row(LINE, "Aa0", 400), row(LINE, "Br8", samples)], hits)
    };
    assert!(with_visitor(50, 200) > 60.0);
    assert!((0.3..2.0).contains(&with_visitor(10_000, 2)));
    assert!(with_visitor(100, 0) < 1.0, "a visitor that never stalls is not there unwatched");
}

#[test]
fn a_writer_that_never_stalls_costs_its_reader_all_the_same() {
    assert_eq!(waste_of(vec![row(LINE, "Ar0", 200)], hits(LINE, "Ar0 Bw8", 10)).round(), 25.0);
}

#[test]
fn a_plain_store_is_charged_for_the_stores_that_queue_behind_it() {
    let with = |script, own: &str| {
        let elsewhere = |word| SampleRow { code: Address(CODE + 999), ..row(LINE * 9, word, 200) };
        let own = own.split(' ').map(|word| row(LINE, word, 20));
        let rows = own.chain([elsewhere("Aw0"), elsewhere("Bw64")]).collect();
        waste_of(rows, hits(LINE, script, 10)).round()
    };
    assert_eq!([with("Aw0 Bw8", "Aw0 Bw8"), with("Ai0 Bi8", "Ai0 Bi8")], [55.0, 5.0]);
    let loads = ["Ar0 "; 10].concat() + &["Br8 "; 10].concat();
    let also_loading = with("Aw0 Bw8", &format!("{loads}Aw0 Bw8"));
    assert!(also_loading < 60.0, "waits at loads and at stores overlap: {also_loading}");
}

#[test]
fn a_prefetcher_hides_a_sweeps_transfers_if_it_has_enough_to_do() {
    let sweep = |script: &str, sweeps| {
        let mut hits = hits(LINE, script, 10);
        for (hit, index) in hits.iter_mut().zip(0..) {
            (hit.time.0, hit.context.sweeps) = (index / 4 * 100_000 + index % 4 * TRAP_NS, sweeps);
        }
        let word = &script[..3];
        let rows = (0..400).map(|index| row(LINE + 64 * index, word, 1)).collect();
        waste_of(rows, hits)
    };
    let atomics = "Aa0 Aa16 Aa32 Aa48 Ba8 Ba24 Ba40 Ba56";
    assert_eq!(sweep(atomics, true), 0.0);
    assert!(sweep(atomics, false) > 30.0 && sweep(&atomics.replace('a', "w"), true) > 30.0);
}

#[test]
fn threads_that_were_never_in_view_together_show_no_transfers() {
    let mut visit =
        visit(LINE, hits(LINE, ["Aa0 ".repeat(15), "Ba8 Aa16 ".repeat(9)].concat().trim_end(), 1));
    let rows = || vec![row(LINE, "Aa0", 200), row(LINE, "Ba8", 200)];
    assert!(waste(&profile(&second(rows(), vec![visit.clone(); 3]))) > 10.0);
    visit.windows[0].armed[0].hit_limit = 15;
    assert_eq!(waste(&profile(&second(rows(), vec![visit; 3]))), 0.0);
}

#[test]
fn the_interval_widens_with_fewer_samples() {
    let width = |samples| {
        let profile = profile(&second(vec![row(LINE, "Ar0", samples)], visits("Ar0 Bw8")));
        let Estimate { low, estimate, high } =
            report(&profile, profile.totals()).findings[0].waste_percent.unwrap();
        assert!(low < estimate && estimate < high);
        (high - low) / estimate
    };
    assert!(width(3) > width(30));
}
