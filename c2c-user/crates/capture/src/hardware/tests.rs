//! Checks the attributes that each CPU family's driver needs, given a sysfs tree like its own.

use std::fs;

use c2c_model::Cpu;

use super::*;
use crate::machine::pmu::discover;

const INTEL: &str = "type=4 format/event=config:0-7 format/umask=config:8-15 \
    format/ldlat=config1:0-15 caps/max_precise=3 events/mem-loads=event=0xcd,umask=0x1,ldlat=3";
const OLD_STORES: &str = "events/mem-stores=event=0xd0,umask=0x82";
const NEW_STORES: &str = "events/mem-stores=event=0xcd,umask=0x2";
const AUX: &str = "events/mem-loads-aux=event=0x03,umask=0x82";
const ATOM: &str = "type=10 cpus=16-23 events/mem-loads=event=0xd0,umask=0x5,ldlat=3 \
    events/mem-stores=event=0xd0,umask=0x6";
const ZEN3: &str = "type=11 format/cnt_ctl=config:19 format/swfilt=config2:0";
const ZEN4: &str = "format/l3missonly=config:16 caps/zen4_ibs_extensions=1";
const ZEN5: &str = "format/ldlat=config1:0-11 caps/ldlat=1";

/// Writes a sysfs tree and reads its PMUs. Each PMU is given as a name and lists of
/// `file=contents`, in which later entries replace earlier ones.
fn machine(pmus: &[(&str, &[&str])]) -> Vec<Pmu> {
    let root = tempfile::tempdir().unwrap();
    for (name, lists) in pmus.iter().chain(&[("software", &["type=1"][..])]) {
        for file in lists.iter().flat_map(|list| list.split_whitespace()) {
            let (file, contents) = file.split_once('=').unwrap();
            let path = root.path().join("bus/event_source/devices").join(name).join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{contents}\n")).unwrap();
        }
    }
    discover(root.path())
}

fn options() -> HardwareOptions {
    HardwareOptions { frequency: 4000, ..Default::default() }
}

fn events(pmus: &[Pmu], options: HardwareOptions) -> Vec<EventSpec> {
    plan(pmus, &options).unwrap()
}

/// Returns each event's type, config and config1, and its leader's config.
fn encodings(pmus: &[Pmu]) -> Vec<(u32, u64, u64, Option<u64>)> {
    let encoding = |event: &EventSpec| {
        (event.attr.type_, event.attr.config, event.attr.config1, event.leader.map(|l| l.config))
    };
    events(pmus, options()).iter().map(encoding).collect()
}

fn refusal(pmus: &[Pmu], options: HardwareOptions) -> String {
    plan(pmus, &options).err().unwrap().to_string()
}

#[test]
fn intel_servers_get_their_own_encodings_and_the_aux_leader_where_it_exists() {
    let skylake_and_ice_lake = machine(&[("cpu", &[INTEL, OLD_STORES])]);
    assert_eq!(encodings(&skylake_and_ice_lake), [(4, 0x1cd, 30, None), (4, 0x82d0, 0, None)]);
    let sapphire_rapids = machine(&[("cpu", &[INTEL, NEW_STORES, AUX])]);
    assert_eq!(encodings(&sapphire_rapids), [(4, 0x1cd, 30, Some(0x8203)), (4, 0x2cd, 0, None)]);
    let granite_rapids = machine(&[("cpu", &[INTEL, NEW_STORES])]);
    assert_eq!(encodings(&granite_rapids), [(4, 0x1cd, 30, None), (4, 0x2cd, 0, None)]);
}

#[test]
fn a_hybrid_cpu_gets_events_for_each_kind_of_core() {
    let core: &[&str] = &[INTEL, NEW_STORES, AUX, "cpus=0-15"];
    let alder_lake = machine(&[("cpu_core", core), ("cpu_atom", &[INTEL, ATOM])]);
    let atom = [(10, 0x5d0, 30, None), (10, 0x6d0, 0, None)];
    let core = [(4, 0x1cd, 30, Some(0x8203)), (4, 0x2cd, 0, None)];
    assert_eq!(encodings(&alder_lake), [atom, core].concat());
    let events = events(&alder_lake, options());
    assert_eq!(events[1].cpus, Some((16..24).map(Cpu).collect()));
    assert_eq!((events[1].op, &*events[1].name), (Op::Store, "cpu_atom/mem-stores/pp"));
    assert_eq!(events[2].cpus, Some((0..16).map(Cpu).collect()));
}

#[test]
fn a_split_field_is_spread_over_its_ranges() {
    let split = "format/umask=config:8-15,40-47 events/mem-stores=event=0xcd,umask=0x302";
    assert_eq!(encodings(&machine(&[("cpu", &[INTEL, split])]))[1].1, 0x0300_0000_02cd);
}

#[test]
fn pebs_is_precise_and_never_batched() {
    let pmus = machine(&[("cpu", &[INTEL, NEW_STORES, AUX])]);
    let events = events(&pmus, HardwareOptions { user_only: true, stacks: true, ..options() });
    for EventSpec { attr, .. } in &events {
        assert_eq!((attr.precise_ip(), attr.freq(), attr.sample_freq), (2, 1, 4000));
        assert_eq!((attr.wakeup_events, attr.watermark(), attr.disabled()), (1, 0, 1));
        assert_eq!((attr.exclude_kernel(), attr.exclude_user()), (1, 0));
        assert_eq!(attr.sample_type, 0x8c02b);
    }
    let leader = events[0].leader.unwrap();
    assert_eq!((leader.precise_ip(), leader.sample_period, leader.disabled()), (0, 0, 0));
    assert_eq!(leader.exclude_kernel(), 1);
}

#[test]
fn beside_tickless_cpus_no_event_has_a_frequency() {
    for pmus in [machine(&[("cpu", &[INTEL, NEW_STORES, AUX])]), machine(&[("ibs_op", &[ZEN3])])] {
        for event in events(&pmus, HardwareOptions { has_fixed_period: true, ..options() }) {
            assert_eq!((event.attr.freq(), event.attr.wakeup_events), (0, 1));
            assert!(event.attr.sample_period >= 10_000 && event.attr.sample_period % 16 == 0);
            assert!(event.leader.is_none_or(|leader| leader.freq() == 0));
        }
    }
}

#[test]
fn ibs_is_one_event_that_excludes_nothing() {
    for files in [&[ZEN3][..], &[ZEN3, ZEN4], &[ZEN3, ZEN4, ZEN5]] {
        let pmus = machine(&[("ibs_op", files)]);
        assert_eq!(encodings(&pmus), [(11, 0, 0, None)]);
        let event = &events(&pmus, HardwareOptions { user_only: true, ..options() })[0];
        assert_eq!((event.attr.exclude_kernel(), event.attr.precise_ip()), (0, 0));
        assert_eq!((event.op, &*event.name), (Op::Other, "ibs_op//"));
    }
}

#[test]
fn ibs_takes_a_threshold_only_where_and_as_zen5_does() {
    let ldlat = |cycles| HardwareOptions { ldlat: Some(cycles), ..options() };
    let zen5 = machine(&[("ibs_op", &[ZEN3, ZEN4, ZEN5])]);
    assert_eq!(events(&zen5, ldlat(2048))[0].attr.config1, 2048);
    assert!(refusal(&zen5, ldlat(30)).contains("128 to 2048"));
    assert!(refusal(&machine(&[("ibs_op", &[ZEN3, ZEN4])]), ldlat(128)).contains("leave out"));
}

#[test]
fn events_are_chosen_by_perfs_names() {
    let named = |name: &str| HardwareOptions { events: vec![name.into()], ..options() };
    let intel = machine(&[("cpu", &[INTEL, OLD_STORES])]);
    let ops = |name| events(&intel, named(name)).iter().map(|event| event.op).collect::<Vec<_>>();
    assert_eq!(ops("ldlat-stores"), [Op::Store]);
    assert_eq!(ops("ldlat-stores,ldlat-loads"), [Op::Load, Op::Store]);
    assert!(refusal(&intel, named("cycles")).contains("ldlat-loads"));
    assert!(refusal(&machine(&[("ibs_op", &[ZEN3])]), named("ldlat-loads")).contains("mem-ldst"));
}

#[test]
fn a_guest_without_precise_sampling_has_no_plan() {
    for pmus in [machine(&[]), machine(&[("cpu", &[INTEL, OLD_STORES, "caps/max_precise=0"])])] {
        assert!(plan(&pmus, &options()).unwrap().is_empty());
    }
}

#[test]
fn a_pmu_with_no_cpus_is_skipped_and_only_the_users_own_flags_are_refused() {
    let no_threshold = "format/ldlat=";
    let p_cores_only = machine(&[
        ("cpu_core", &[INTEL, NEW_STORES, AUX, "cpus=0-11"]),
        ("cpu_atom", &[INTEL, ATOM, no_threshold, "cpus="]),
    ]);
    assert_eq!(encodings(&p_cores_only), [(4, 0x1cd, 30, Some(0x8203)), (4, 0x2cd, 0, None)]);

    let (broken, amd) =
        (machine(&[("cpu", &[INTEL, no_threshold])]), machine(&[("ibs_op", &[ZEN3])]));
    let with_ldlat = HardwareOptions { ldlat: Some(200), ..options() };
    let misspelt = HardwareOptions { events: vec!["loads".into()], ..options() };
    assert!(plan(&broken, &options()).is_err() && check_flags(&broken, &with_ldlat).is_ok());
    assert!(check_flags(&amd, &with_ldlat).is_err() && check_flags(&broken, &misspelt).is_err());
}
