use std::sync::Arc;

use c2c_ebpf::class::{Class, Op};
use c2c_model::{AccessKind, Address, Counters, Cpu, Node, NumaNode, SampleSource, Verdict};
use c2c_report::sample::healthy;
use c2c_report::{Access, Frame, HardwareAccess, Report};

use crate::{Display, NodeFormat, Rank, Tables};

const LOCAL_HITM: u64 = 0x10668800842;
const REMOTE_HITM: u64 = 0x13668800042;
const STORE_HITM: u64 = 0x10668800844;

fn timed() -> Report {
    healthy()
        .with(Verdict::FalseSharing, 27.1, "config", &["Config.limit@admit", "Config.used@touch"])
        .with(Verdict::TrueSharing, 4.0, "total", &["total@add", "total@subtract"])
}

/// Adds `count` hardware samples of 100 cycles each beside one of the timer's rows.
fn sample(report: &mut Report, (line, row): (usize, usize), data_src: u64, count: u64) {
    let class = Class::of(data_src, Op::Other);
    let mut hardware = HardwareAccess { physical: [Address(0x5000)].into(), ..Default::default() };
    Arc::make_mut(&mut hardware.counters).count(class, true, count);
    hardware.cycles.count(class, 100 * count);
    *report.hardware.get_or_insert_with(Counters::default) += &hardware.counters;
    let accesses = &mut report.lines[line].accesses;
    accesses.push(Access {
        kind: Some(if class.op() == Op::Load { AccessKind::Load } else { AccessKind::Store }),
        samples: count,
        watch_hits: 0,
        hardware: Some(Box::new(hardware)),
        ..accesses[row].clone()
    });
}

fn with_hardware() -> Report {
    let mut report = timed();
    report.sources.push(SampleSource::Pebs);
    report.events = vec!["cpu/mem-loads,ldlat=30/pp".into(), "cpu/mem-stores/pp".into()];
    report.topology.nodes = Vec::from([0, 1].map(|id| NumaNode {
        id: Node(id),
        cpus: vec![Cpu(id)],
        memory: vec![Address(u64::from(id) << 14)..Address(u64::from(id + 1) << 14)],
    }));
    sample(&mut report, (0, 0), LOCAL_HITM, 30);
    sample(&mut report, (0, 1), STORE_HITM, 10);
    sample(&mut report, (1, 0), REMOTE_HITM, 60);
    report
}

fn text(report: Report, display: Display) -> String {
    crate::tests::printed(|out| super::write(&Tables::new(Arc::new(report), &display), out))
}

#[test]
fn without_hardware_samples_there_are_two_tables_and_no_hitm() {
    let mut report = timed();
    let frame =
        |name: &str| Frame { address: Address(1), symbol: Some(name.into()), ..Frame::default() };
    report.lines[0].accesses[0].callers = Some([frame("serve"), frame("main")].into());
    insta::assert_snapshot!(text(report, Display::default()));
}

#[test]
fn with_both_sources_both_sets_of_columns_show() {
    let display = Display { node_format: NodeFormat::Shares, ..Default::default() };
    insta::assert_snapshot!(text(with_hardware(), display));
}

#[test]
fn long_names_keep_to_the_page_unless_asked_for_in_full() {
    let long = "very::long::漢字::".repeat(5000);
    let report = healthy().with(Verdict::Mixed, 9.0, &long, &[&format!("{long}@{long}")]);
    let short = text(report.clone(), Display::default());
    assert_eq!(short.lines().map(textwrap::core::display_width).max(), Some(100));
    assert!(text(report, Display { full_symbols: true, ..Default::default() }).contains(&long));
}

#[test]
fn lines_go_by_time_until_a_kind_of_hitm_is_asked_for() {
    let order = |rank| {
        let tables =
            Tables::new(Arc::new(with_hardware()), &Display { rank, ..Default::default() });
        tables.lines.iter().map(|line| line.finding.unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(order(None), [0, 1]);
    assert_eq!(order(Some(Rank::Total)), [1, 0]);
    assert_eq!(order(Some(Rank::Local)), [0]);
}

#[test]
fn the_function_view_puts_writers_under_those_who_wait_for_them() {
    let view = |report| {
        let readers = Tables::new(Arc::new(report), &Display::default()).functions();
        let admit = readers.into_iter().find(|reader| &*reader.function == "admit").unwrap();
        assert_eq!(&*admit.writers[0].function, "touch");
        (admit.percent.round(), admit.writers[0].lines.clone())
    };
    assert_eq!(view(with_hardware()), (33.0, vec![(0, 10)]));
    assert_eq!(view(timed()), (44.0, vec![(0, 300)]));
}
