use c2c_model::{
    Array, Container, ContainerKind, Declaration, Location, Member, MemberKind, Nesting, Record,
};
use c2c_report::{Draft, Edit, MemberUsers};

use super::*;

fn declaration(name: &str, ty: &str, line: u32) -> Declaration {
    let location = Some(Location { path: "/src/s.h".into(), line });
    Declaration { name: name.into(), ty: ty.into(), location, ..Declaration::default() }
}

/// Makes a struct with members `m0`, `m1` and so on, of these sizes.
fn record(language: Language, sizes: &[u64]) -> Record {
    let mut end = 0u64;
    let member = |(bytes, index): (&u64, u32)| {
        let (bytes, alignment) = (*bytes, 8.min(*bytes));
        let offset = end.next_multiple_of(alignment);
        end = offset + bytes;
        let declaration = declaration(&format!("m{index}"), "T", 11 + index);
        Member { declaration, kind: MemberKind::Field, offset, bytes, alignment }
    };
    let members: Vec<_> = sizes.iter().zip(0..).map(member).collect();
    let alignment = members.iter().map(|it| it.alignment).max().unwrap();
    let (location, bytes) = (declaration("", "", 10).location, end.next_multiple_of(alignment));
    Record { name: "S".into(), is_class: false, language, location, bytes, alignment, members }
}

fn within(start: i64, member: usize) -> Container {
    Container { start: Some(start), shape: ContainerKind::Record { record: 0, member } }
}

fn variable(name: &str, ty: &str, bytes: u64, start: i64) -> Container {
    let (declaration, language) = (declaration(name, ty, 30), Language::C);
    let shape = ContainerKind::Variable { declaration, bytes, language };
    Container { start: Some(start), shape }
}

fn element(ty: &str, element_bytes: u64, count: u64, start: i64) -> Container {
    let (count, element_start) = (Some(count), Some(start));
    let array = Array { element: ty.into(), element_bytes, count, element_start };
    Container { start: None, shape: ContainerKind::Array(array) }
}

/// Makes a line with declared types. Each use has its thread, offset, kind and containers.
fn held(records: &[Record], uses: Vec<(u32, u8, AccessKind, Vec<Container>)>) -> Line {
    let plain =
        Vec::from_iter(uses.iter().map(|(tid, offset, kind, _)| (*tid, *offset, *kind, 1, "")));
    let containers =
        uses.into_iter().map(|(_, offset, _, containers)| (offset, containers)).collect();
    let mut line = line(Global, "s", 0, &plain);
    line.accesses.iter_mut().for_each(|access| access.size = Some(1));
    Line { nesting: Some(Nesting { records: records.into(), containers }.into()), ..line }
}

/// Makes a line that one object starts. Each use has its thread, member and kind.
fn object(record: Record, uses: &[(u32, usize, AccessKind)]) -> Line {
    let placed = |&(tid, member, kind): &(_, usize, _)| {
        (tid, record.members[member].offset as u8, kind, vec![within(0, member)])
    };
    held(std::slice::from_ref(&record), uses.iter().map(placed).collect())
}

fn first(line: &Line) -> Cure {
    cures(FalseSharing, line).remove(0)
}

fn code(draft: &Draft) -> String {
    Vec::from_iter(draft.rows.iter().map(|row| row.text.trim())).join(" ")
}

#[test]
fn a_struct_is_drafted_in_each_language() {
    for (language, after) in [
        (Language::C, "struct S { T m0; _Alignas(128) T m1; };"),
        (Language::Cpp, "struct S { T m0; alignas(128) T m1; };"),
        (Language::Go, "type S struct { m0 T _ [128]byte m1 T }"),
        (Language::Fortran, "type :: S T :: m0 integer(1) :: padding_1(128) T :: m1 end type"),
        (Language::Java, r#"struct S { @Contended("1") T m0; @Contended("2") T m1; }"#),
        (
            Language::Rust,
            "struct CacheLine; #[repr(C)] struct S { m0: T, pub _line_2: CacheLine, m1: T, }",
        ),
    ] {
        let cure = first(&object(record(language, &[8, 8]), &[(1, 0, Store), (2, 1, Store)]));
        let [Edit { declared: Some(declared), after: draft, .. }] = &cure.edits[..] else {
            panic!()
        };
        assert!(code(draft).ends_with(after), "{}", code(draft));
        assert_eq!((cure.remedy, declared.line), (Remedy::SeparateFields, 10));
    }
}

#[test]
fn a_draft_says_who_uses_each_member_and_what_is_added() {
    let uses = [(1, 0, Load), (2, 0, Load), (1, 1, Store), (2, 2, Store)];
    let edit = first(&object(record(Language::C, &[8, 8, 8]), &uses)).edits.remove(0);
    let threads = |users: &Option<MemberUsers>| users.as_ref().map_or(0, |it| it.threads);
    let users = edit.before.rows[1..4].iter().map(|it| [&it.read_by, &it.written_by].map(threads));
    assert_eq!(Vec::from_iter(users), [[2, 0], [0, 1], [0, 1]]);
    assert_eq!(Vec::from_iter(edit.after.rows.iter().filter_map(|it| it.offset)), [0, 128, 256]);
    assert_eq!(edit.added_bytes(), Some(384 - 24));
}

#[test]
fn any_advised_struct_keeps_its_members_and_parts_every_clash() {
    let mut random = fastrand::Rng::with_seed(14);
    for _ in 0..500 {
        let language =
            *random.choice(&[Language::C, Language::Cpp, Language::Rust, Language::Go]).unwrap();
        let sizes = Vec::from_iter((0..random.usize(2..=8)).map(|_| 1 << random.u32(..4)));
        let mut uses = vec![(1, 0, Store), (2, 1, Load)];
        for member in 2..sizes.len() {
            let kind = if random.bool() { Store } else { Load };
            uses.extend(random.bool().then_some((random.u32(1..=3), member, kind)));
        }
        let after = first(&object(record(language, &sizes), &uses)).edits.remove(0).after;
        let bytes = |member: usize| {
            let row =
                after.rows.iter().find(|it| it.member.as_deref() == Some(&format!("m{member}")));
            row.and_then(|it| it.offset).map(|start| start..start + sizes[member]).unwrap()
        };
        let mut all = Vec::from_iter((0..sizes.len()).map(bytes));
        all.sort_by_key(|it| it.start);
        assert!(all.windows(2).all(|it| it[0].end <= it[1].start), "{}", code(&after));
        for (writer, written, _) in uses.iter().filter(|(.., kind)| *kind == Store) {
            for (_, other, _) in uses.iter().filter(|(user, ..)| user != writer) {
                let [low, high] = [bytes(*written.min(other)), bytes(*written.max(other))];
                let (end, start) = (low.end.min(high.end) - 1, low.start.max(high.start));
                // Go cannot align a struct, so it may start anywhere.
                let is_apart = if language == Language::Go {
                    start - end >= 128
                } else {
                    start / 128 != end / 128
                };
                assert!(is_apart, "{uses:?} in {}", code(&after));
            }
        }
    }
}

#[test]
fn records_of_a_whole_line_that_start_in_mid_line_are_aligned_and_not_split() {
    let at = |start, member| vec![element("S", 64, 8, start), within(start, member)];
    let uses = vec![(1, 0, Store, at(-48, 6)), (1, 8, Store, at(-48, 7)), (2, 16, Load, at(16, 0))];
    let cure = first(&held(&[record(Language::Cpp, &[8; 8])], uses));
    assert_eq!((cure.remedy, cure.edits[0].added_bytes()), (Remedy::AlignArray, Some(0)));
    assert!(code(&cure.edits[0].after).starts_with("struct alignas(64) S { T m0; T m1;"));
}

#[test]
fn small_records_are_padded_and_variables_are_each_aligned() {
    let at = |start| vec![element("S", 16, 8, start), within(start, 0)];
    let uses = vec![(1, 0, Store, at(0)), (2, 16, Store, at(16))];
    let cure = first(&held(&[record(Language::C, &[8, 8])], uses));
    assert_eq!((cure.remedy, cure.edits[0].added_bytes()), (Remedy::PadElements, Some(112)));

    let at = |name, start| vec![variable(name, "long", 8, start)];
    let cure = first(&held(&[], vec![(1, 0, Store, at("sent", 0)), (2, 8, Load, at("limit", 8))]));
    assert_eq!(cure.remedy, Remedy::SeparateVariables);
    let drafts = Vec::from_iter(cure.edits.iter().map(|edit| code(&edit.after)));
    assert_eq!(drafts, ["_Alignas(128) long sent;", "_Alignas(128) long limit;"]);
}

#[test]
fn a_java_array_is_never_told_to_annotate_its_elements() {
    let at = |start| vec![element("int", 4, 128, start)];
    let line = held(&[], vec![(1, 0, Store, at(0)), (2, 4, Store, at(4))]);
    let text = first(&Line { language: Some(Language::Java), ..line }).text;
    assert!(!text.contains("@Contended") && text.contains("128 bytes apart"), "{text}");
}

#[test]
fn a_loop_gets_blocks_a_reduction_or_swapped_dimensions() {
    let in_openmp = |threads: &[u32], containers: &dyn Fn(i64) -> Vec<Container>| {
        let store = |(tid, at): (&u32, u8)| (*tid, at, Store, containers(at.into()));
        let mut line = held(&[], threads.iter().zip((0..).step_by(8)).map(store).collect());
        line.accesses.iter_mut().for_each(|it| it.symbol = Some("main._omp_fn.0".into()));
        first(&line)
    };
    let flat = |start| vec![element("double", 8, 1000, start)];
    let dealt = in_openmp(&[1, 2, 1, 2], &flat);
    assert!(dealt.remedy == Remedy::DealBlocks && dealt.text.contains("schedule(static)"));
    let partial = in_openmp(&[1, 2], &flat);
    assert!(partial.remedy == Remedy::Reduce && partial.text.contains("reduction(+:"));

    let table = |start| {
        let mut whole = variable("bins", "long", 1600, 0);
        if let ContainerKind::Variable { declaration, .. } = &mut whole.shape {
            declaration.suffix = "[100][2]".into();
        }
        vec![whole, element("long[2]", 16, 100, start / 16 * 16), element("long", 8, 2, start)]
    };
    // The array's last line may hold just one row.
    for threads in [&[1, 2, 1, 2][..], &[1, 2]] {
        let swapped = in_openmp(threads, &table);
        assert_eq!(swapped.remedy, Remedy::SwapDimensions);
        assert_eq!(code(&swapped.edits[0].after), "_Alignas(128) long bins[2][112];");
        assert_eq!(swapped.edits[0].added_bytes(), Some(2 * 12 * 8));
    }
}
