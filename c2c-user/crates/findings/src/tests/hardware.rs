use std::sync::Arc;

use c2c_ebpf::class::{Class, Op};
use c2c_model::Verdict::{FalseSharing, Mixed, TrueSharing, Unconfirmed};

use super::*;

const LOCAL_HITM: u64 = 0x106_6880_0842;
const REMOTE_HITM: u64 = 0x136_6880_0042;
const STORE: u64 = 0x1e_0508_0144;
const LIBRARY: u64 = 0x7000_0000;

/// `word` gives the thread and the offset.
fn samples(word: &str, source: u64, count: u64) -> SampleRow {
    let (class, address) = (Class::of(source, Op::Other), parse(LINE, word).2.address);
    SampleRow {
        sampled: Sampled::Hardware { address, class, cycles: 0, physical: None },
        ..row(LINE, word, count)
    }
}

fn verdicts(
    source: SampleSource,
    decoded: Option<AccessKind>,
    rows: Vec<SampleRow>,
) -> Vec<Verdict> {
    let map = |(start, path): (u64, &str)| {
        let memory = Memory::named(path.into(), FileId { inode: start, ..FileId::default() }, None);
        let (start, end) = (Address(start), Address(start + 4096));
        let mapping = Mapping { start, end, offset: 0, shared: false, executable: true, memory };
        Event { time: Time(0), pid: Pid(1), tid: Tid(1), kind: EventKind::Map(Arc::new(mapping)) }
    };
    let events = [(CODE, "/opt/server"), (LIBRARY, "/lib/libc.so.6")].map(map).into();
    let run = Run { sources: vec![source], ..Run::default() };
    let mut profile = Profile::new(&run);
    profile.add(&Batch { events, rows, ..Batch::default() });
    profile.finish();
    let name = CodeName { operand_kind: decoded, ..CodeName::default() };
    let look_up = |batch: &NameBatch, table: &mut NameTable| {
        table.code.extend(batch.code.iter().map(|&code| (code.clone(), name.clone())));
    };
    let names = &mut NameTable::default();
    let report = crate::report(&profile, profile.totals(), &run, Detail::Full, names, &look_up);
    report.findings.iter().map(|finding| finding.verdict).collect()
}

/// A HITM and a store for each word, so many times.
fn increments(words: &str, count: u64) -> Vec<SampleRow> {
    let both = |word| [samples(word, LOCAL_HITM, count), samples(word, STORE, count)];
    words.split(' ').flat_map(both).collect()
}

#[test]
fn a_hitm_on_bytes_that_no_other_thread_writes_is_removable() {
    let pebs = |words| verdicts(SampleSource::Pebs, None, increments(words, 20));
    assert_eq!(pebs("Aa0 Ba8"), [FalseSharing]);
    assert_eq!(pebs("Aa0 Ba0"), [TrueSharing]);
    assert_eq!(pebs("Aa0 Ba0 Aa48 Ba56"), [Mixed]);
}

#[test]
fn a_finding_needs_two_threads_and_more_than_chance() {
    assert_eq!(verdicts(SampleSource::Pebs, None, increments("Aa0 Ba8", 1)), []);
    assert_eq!(verdicts(SampleSource::Pebs, None, increments("Aa0 Aa8", 500)), []);
    let readers = vec![samples("Ar0", LOCAL_HITM, 20), samples("Br0", LOCAL_HITM, 20)];
    assert_eq!(verdicts(SampleSource::Pebs, None, readers), [Unconfirmed]);
}

#[test]
fn a_mutex_is_not_parted_from_the_kind_that_it_reads() {
    let in_code = |code| {
        let kind = ["Ar16", "Br16"].map(|word| samples(word, LOCAL_HITM, 20));
        let rows = increments("Aa0 Ba0", 20).into_iter().chain(kind);
        verdicts(
            SampleSource::Pebs,
            None,
            rows.map(|row| SampleRow { code: Address(code), ..row }).collect(),
        )
    };
    assert_eq!([in_code(LIBRARY), in_code(CODE)], [[TrueSharing], [Mixed]]);
}

#[test]
fn ibs_shows_an_increment_as_a_load_so_its_write_is_decoded_or_inferred() {
    let ibs = |decoded, other| {
        verdicts(
            SampleSource::Ibs,
            decoded,
            ["Ar0", other].map(|it| samples(it, REMOTE_HITM, 20)).into(),
        )
    };
    for decoded in [Some(AccessKind::Rmw), None] {
        assert_eq!([ibs(decoded, "Br8"), ibs(decoded, "Br0")], [[FalseSharing], [TrueSharing]]);
    }
    assert_eq!(ibs(Some(AccessKind::Load), "Br8"), [Unconfirmed]);
}

#[test]
fn one_threads_local_hitms_are_only_suspicion_under_ibs() {
    let rows = || [increments("Aa0", 50), vec![samples("Bw8", STORE, 1)]].concat();
    assert_eq!(verdicts(SampleSource::Ibs, None, rows()), [Unconfirmed]);
    assert_eq!(verdicts(SampleSource::Pebs, None, rows()), [FalseSharing]);
}

#[test]
fn quiet_windows_bound_the_cost_of_many_hitms_but_keep_their_finding() {
    let with = |hitms| {
        let mut batch = second(vec![row(LINE, "Aa0", 200), row(LINE, "Ba8", 200)], visits("Aa0"));
        batch.rows.extend(increments("Aa0 Ba8", hitms));
        let profile = profile(&batch);
        let sum_up = |it: &Finding| (it.verdict, it.waste_percent.unwrap().high);
        Vec::from_iter(report(&profile, profile.totals()).findings.iter().map(sum_up))
    };
    assert_eq!((with(50), with(1)), (vec![(FalseSharing, 12.5)], vec![]));
}
