//! Tests advice from names alone. `declared` tests that from types, and `roles` that for true
//! sharing.

mod declared;
mod roles;

use c2c_model::AccessKind::{self, Load, Rmw, Store};
use c2c_model::Verdict::FalseSharing;
use c2c_model::{Address, Language, Text, Tid};
use c2c_report::Access;
use c2c_report::Storage::{self, Global, Heap};
use c2c_report::spelling::{parse_field, parse_objects};

use super::*;

/// An access, as its thread, offset, kind, instruction and field.
type TestAccess = (u32, u8, AccessKind, u64, &'static str);

fn line(storage: Storage, object: &str, bytes: u64, uses: &[TestAccess]) -> Line {
    let named = |name: &str| (!name.is_empty()).then(|| Text::from(name));
    let objects = parse_objects(named(object).as_deref());
    let accesses = uses.iter().map(|&(tid, offset, kind, code, field)| Access {
        tid: Some(Tid(tid)),
        offset,
        size: Some(8),
        kind: Some(kind),
        code_address: Some(Address(code)),
        field: named(field).map(|_| parse_field(field, &objects)),
        ..Access::default()
    });
    let (accesses, object_bytes) = (accesses.collect(), (bytes > 0).then_some(bytes));
    Line { storage, objects, object_bytes, accesses, ..Line::default() }
}

fn finding(verdict: Verdict) -> Finding {
    c2c_report::sample::healthy().with(verdict, 20.0, "", &[]).findings.remove(0)
}

fn advised(mut finding: Finding, line: &Line, size: LineSize) -> Finding {
    advise(&mut finding, std::slice::from_ref(line), size);
    finding
}

fn advice(finding: Finding, line: &Line) -> Text {
    advised(finding, line, LineSize::default()).advice.unwrap()
}

fn cures(verdict: Verdict, line: &Line) -> Vec<Cure> {
    advised(finding(verdict), line, LineSize::default()).cures
}

#[track_caller]
fn says(verdict: Verdict, line: &Line, phrases: &[&str]) {
    let advice = advice(finding(verdict), line);
    assert!(phrases.iter().all(|phrase| advice.contains(phrase)), "{advice}");
}

#[test]
fn two_writers_are_parted_in_the_terms_of_each_language() {
    let uses = [(1, 0, Rmw, 1, "Pool.head"), (2, 8, Rmw, 2, "Pool.tail")];
    for (language, how) in [
        (Language::C, "aligned_alloc"),
        (Language::Cpp, "alignas(128)"),
        (Language::Rust, "CachePadded"),
        (Language::Go, "[128]byte"),
        (Language::Java, "@Contended"),
    ] {
        let line = Line { language: Some(language), ..line(Heap, "Pool", 192, &uses) };
        says(FalseSharing, &line, &["Give `Pool.tail` its own cache line", how]);
    }
}

#[test]
fn a_written_field_is_moved_away_from_a_read_one() {
    let uses = [(1, 0, Load, 1, "Config.limit"), (2, 8, Store, 2, "Config.last_used")];
    let line = line(Global, "config", 16, &uses);
    let phrases = ["Move `Config.last_used`", "`Config.limit`, which is mostly read"];
    says(FalseSharing, &line, &phrases);
}

#[test]
fn blocks_of_half_a_long_line_may_be_allocations() {
    let uses = [(1, 0, Rmw, 1, "Slot.hits"), (2, 64, Rmw, 1, "Slot.hits")];
    let line = line(Heap, "Slot", 64, &uses);
    let advice = advised(finding(FalseSharing), &line, LineSize::LONGEST).advice.unwrap();
    assert!(advice.contains("array element, or align each allocation"), "{advice}");
}

#[test]
fn arrays_allocations_and_variables_are_told_apart() {
    let two = |first, second, offset| [(1, 0, Rmw, 1, first), (2, offset, Rmw, 1, second)];
    let (slots, either) =
        (|apart| two("Slot.hits", "Slot.hits", apart), "array element, or align each allocation");
    for (storage, object, bytes, uses, phrase) in [
        (Global, "stats", 64, two("stats[0].hits", "stats[1].hits", 16), "elements of `stats`"),
        (Heap, "Slot", 16, slots(16), "array of `Slot`"),
        (Heap, "Slot", 24, slots(32), "Separate allocations of `Slot`"),
        (Heap, "Slot", 16, slots(32), either),
        (Heap, "", 0, two("", "", 8), either),
        (
            Global,
            "hits, misses",
            0,
            two("hits", "misses", 8),
            "The linker placed `hits` and `misses`",
        ),
        (Heap, "Map<K, V>", 64, two("Map<K, V>.a", "Map<K, V>.b", 8), "Give `Map<K, V>.b`"),
    ] {
        says(FalseSharing, &line(storage, object, bytes, &uses), &[phrase]);
    }
}

#[test]
fn interleaved_elements_and_reference_counts_get_their_own_advice() {
    let uses = [(1, 0, Store, 1, "a[0]"), (2, 8, Store, 1, "a[1]"), (1, 16, Store, 1, "a[2]")];
    says(Verdict::FalseSharing, &line(Global, "a", 800, &uses), &["a contiguous part"]);
    let uses = [(1, 8, Rmw, 1, "shared_ptr.use_count"), (2, 16, Load, 2, "Route.prefix")];
    says(FalseSharing, &line(Heap, "Route", 8, &uses), &["Align `Route`"]);
}

#[test]
fn padding_is_a_pair_of_short_lines_or_one_long_one() {
    let uses = [(1, 0, Rmw, 1, "Pool.head"), (2, 8, Rmw, 2, "Pool.tail")];
    for (storage, bytes, alignment, is_pair) in [
        (Global, 32, "_Alignas(64)", true),
        (Global, 64, "_Alignas(128)", true),
        (Global, 128, "_Alignas(128)", false),
        (Storage::Kernel, 64, "____cacheline_aligned_in_smp", false),
    ] {
        let line = Line { language: Some(Language::C), ..line(storage, "pool", 16, &uses) };
        let size = LineSize::try_from(bytes).unwrap();
        let advice = advised(finding(FalseSharing), &line, size).advice.unwrap();
        assert!(advice.contains(alignment) && advice.contains("pair") == is_pair, "{advice}");
    }
}

#[test]
fn with_no_names_it_speaks_of_offsets() {
    let line = line(Heap, "", 0, &[(1, 0, Store, 1, ""), (2, 24, Store, 2, "")]);
    says(FalseSharing, &line, &["Give the data at offset 24 its own cache line"]);
}

#[test]
fn mixed_sharing_gets_both_and_a_suspect_is_told_how_to_confirm() {
    let uses = [(1, 0, Rmw, 1, "S.total"), (2, 0, Rmw, 1, "S.total"), (3, 8, Load, 2, "S.limit")];
    let line = line(Global, "s", 16, &uses);
    says(Verdict::Mixed, &line, &["Move `S.total`", "true sharing", "Update it less often"]);
    let leads_with = |false_percent| {
        let finding = Finding { false_percent: Some(false_percent), ..finding(Verdict::Mixed) };
        advice(finding, &line)
    };
    assert!(leads_with(15.0).starts_with("Move"));
    assert!(leads_with(5.0).starts_with("Most of the waste"));
    says(Verdict::Unconfirmed, &line, &["To confirm"]);
}

#[test]
fn advice_follows_the_layout() {
    let uses = [
        (1, 0, Load, 1, "Lock.serving"),
        (2, 0, Load, 1, "Lock.serving"),
        (1, 8, Rmw, 2, "Lock.totals[0]"),
        (2, 16, Rmw, 2, "Lock.totals[1]"),
    ];
    let mut line = line(Global, "lock", 24, &uses);
    line.accesses.iter_mut().for_each(|it| it.advised_line = Some((it.offset > 0).into()));
    says(FalseSharing, &line, &["Move `Lock.totals[]`", "away from `Lock.serving`"]);

    let layout = [&["slots", "mask"][..], &["head"], &["tail"]];
    let layout = Some(layout.map(|names| names.iter().copied().map(Text::from).collect()).into());
    let advice = advice(Finding { layout, ..finding(FalseSharing) }, &line);
    assert!(advice.contains("(1) `slots` and `mask`; (2) `head`; (3) `tail`."), "{advice}");
}

#[test]
fn an_unused_load_and_a_straddling_field_are_named_as_causes() {
    let uses = [(1, 0, Rmw, 1, "Cache.hits"), (2, 0, Load, 2, "Cache.hits")];
    let mut checked = Line { language: Some(Language::Go), ..line(Heap, "Cache", 256, &uses) };
    checked.accesses[1].value_unused = true;
    let advice = advice(finding(FalseSharing), &checked);
    assert!(advice.starts_with("Some code loads this line only to check a pointer"), "{advice}");

    let uses = [(1, 0, Rmw, 1, "Record.sum"), (2, 4, Rmw, 2, "Record.number")];
    let mut packed = line(Heap, "Record", 68, &uses);
    (packed.accesses[0].size, packed.accesses[0].straddles) = (Some(4), true);
    says(FalseSharing, &packed, &["Align `Record.sum` to its size"]);
}
