use std::path::Path;

use proptest::prelude::*;

use super::*;

/// Returns the names of the counters that one sample raises, besides `records`.
fn raised(data_src: u64, event_op: Op) -> Vec<String> {
    let mut counters = Counters::default();
    counters.count(Class::of(data_src, event_op), true, 1);
    let json = serde_json::to_value(counters).unwrap();
    let fields = json.as_object().unwrap().iter();
    let raised = fields.filter(|(name, count)| *name != "records" && **count != 0);
    let mut names: Vec<_> = raised.map(|(name, _)| name.clone()).collect();
    names.sort();
    names
}

#[test]
fn each_cpu_familys_encodings_raise_the_right_counters() {
    let cases = [
        ("Intel L1", 0x10268100142, "ld_l1hit loads"),
        ("Intel fill buffer", 0x11868100242, "ld_fbhit loads"),
        ("Intel local HITM", 0x10668800842, "lcl_hitm loads"),
        ("Intel locked HITM", 0x1066a800842, "lcl_hitm loads locks"),
        ("Intel L2 HITM", 0x10468800442, "lcl_hitm loads"),
        ("Intel shared DRAM", 0x11a68201042, "lcl_dram ld_shared loads"),
        ("Skylake remote HITM", 0x13668800042, "loads rmt_hitm"),
        ("Skylake remote forward", 0x17668000042, "loads rmt_hit"),
        ("Skylake remote DRAM", 0x13a68100042, "ld_excl loads rmt_dram"),
        ("Haswell remote HITM", 0x12668808042, "loads rmt_hitm"),
        ("Haswell remote DRAM, shared", 0x12668202042, "ld_shared loads rmt_dram"),
        ("Skylake store hit", 0x1e05080144, "st_l1hit stores"),
        ("Skylake store miss", 0x1e05080184, "st_l1miss stores"),
        ("Sapphire Rapids store hit", 0x10268100144, "st_l1hit stores"),
        ("Sapphire Rapids store HITM", 0x10668800844, "lcl_hitm st_l1miss st_lcl_hitm stores"),
        ("Lunar Lake L3 miss with HITM", 0x10668800882, "lcl_hitm loads"),
        ("Diamond Rapids L0", 0x10e68100042, "ld_l1hit loads"),
        ("Zen 4 HITM, same CCX", 0x629800842, "lcl_hitm loads"),
        ("Zen 4 HITM, near CCX", 0x83629808042, "loads rmt_hitm"),
        ("Zen 4 HITM, far CCX", 0x103629810042, "loads rmt_hitm"),
        ("Zen 4 clean, near CCX", 0x83629088042, "loads rmt_hit"),
        ("Zen 3 local cache", 0x81629088842, "ld_llchit loads"),
        ("Zen 3 remote cache", 0x103629090042, "loads rmt_hit"),
        ("Zen 2 local HITM", 0x81629808842, "lcl_hitm loads"),
        ("AMD store that missed L2", 0x1e29080024, "st_na stores"),
        ("Arm local peer", 0x8688000842, "lcl_peer ld_llchit loads"),
        ("Arm remote peer", 0xb688008042, "loads rmt_hit rmt_peer"),
        ("nothing known", 0x1e05080021, "noparse"),
    ];
    for (case, data_src, expected) in cases {
        assert_eq!(raised(data_src, Op::Other).join(" "), expected, "{case}");
    }
}

#[test]
fn the_event_that_fired_overrides_a_mislabelled_operation() {
    assert_eq!(raised(0x10268100142, Op::Store), ["st_l1hit", "stores"]);
}

#[test]
fn values_seen_on_real_cpus_agree_with_perfs_decoding() {
    let shared = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../../shared");
    if !shared.exists() {
        return eprintln!("skipped: it needs ../shared/recordings");
    }
    let table = std::fs::read_to_string(shared.join("recordings/data_src.tsv")).unwrap();
    let levels = [
        ("SNP HitM", Level::LocalHitm),
        (" miss|SNP", Level::Miss),
        ("LVL L0", Level::L1),
        ("LVL L1", Level::L1),
        ("LVL LFB", Level::FillBuffer),
        ("LVL L2", Level::L2),
        ("LVL L3", Level::Llc),
        ("RAM hit", Level::LocalDram),
        ("LVL Uncached", Level::Uncached),
    ];
    let flags = [
        ("LCK Yes", Flag::Locked),
        ("BLK  Data", Flag::BlockedByData),
        ("BLK  Addr", Flag::BlockedByAddress),
        ("SNP Hit|", Flag::SnoopHit),
        ("SNP Peer", Flag::Peer),
    ];
    assert!(table.lines().count() > 50);
    for row in table.lines().skip(1) {
        let value = row.split('\t').nth(1).unwrap();
        let class = Class::of(u64::from_str_radix(&value[2..], 16).unwrap(), Op::Other);
        assert_eq!(class.op(), if row.contains("OP LOAD") { Op::Load } else { Op::Store }, "{row}");
        assert_eq!(class.level(), levels.iter().find(|l| row.contains(l.0)).unwrap().1, "{row}");
        for (words, flag) in flags {
            assert_eq!(class.has(flag), row.contains(words), "{row}");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::with_cases(2000)
    })]

    #[test]
    fn no_sample_is_counted_at_two_levels(data_src: u64, has_address: bool) {
        let mut c = Counters::default();
        c.count(Class::of(data_src, Op::Other), has_address, 1);
        let cached = c.ld_l1hit + c.ld_fbhit + c.ld_l2hit + c.ld_llchit + c.rmt_hit;
        let uncached = c.lcl_dram + c.rmt_dram + c.ld_uncache + c.ld_io + c.ld_miss;
        prop_assert!(cached + uncached + c.ld_lcl_hitm() + c.ld_rmt_hitm() + c.ld_noadrs <= c.loads);
        prop_assert_eq!(c.st_l1hit + c.st_l1miss + c.st_na + c.st_uncache + c.st_noadrs, c.stores);
        prop_assert_eq!(c.loads + c.stores + c.noparse, 1);
    }
}
