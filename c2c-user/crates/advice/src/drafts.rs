//! Writes declarations out as they are and as advised, row by row.

use std::collections::BTreeSet;

use c2c_model::{Declaration, Language, Member, MemberKind, Record, Text};
use c2c_report::{Access, Draft, DraftRow, Edit, MemberUsers, RowChange};

use super::dialect::{Dialect, is_in_tuple};
use super::facts::Facts;
use super::parts::{LinePart, record};
use super::plan::{Arrangement, MemberPlace, Spacer, StructPlan};

/// A longer struct shows only the members that matter, and their neighbours.
const WHOLE_STRUCT: usize = 12;
const MAX_FUNCTIONS: usize = 3;
const INDENT: &str = "    ";

/// Writes the two drafts of one struct.
struct DraftWriter<'a> {
    plan: &'a StructPlan<'a>,
    arrangement: &'a Arrangement,
    dialect: Dialect,
    /// The size of a cache line.
    line: u64,
}

/// Drafts the edit of a struct. `others` are the plans of all the structs that the cure changes.
pub fn of_struct(
    facts: &Facts,
    dialect: Dialect,
    (plan, arrangement): (&StructPlan, &Arrangement),
    others: &[StructPlan],
) -> Edit {
    let writer = DraftWriter { plan, arrangement, dialect, line: facts.size.bytes() };
    let (mut before, mut after) = (writer.before(), writer.after());
    let is_edited = |part: &LinePart| {
        let held = part.holders().iter().filter_map(|it| record(part.line, it)).map(|(it, _)| it);
        let mut inner = held.skip_while(|it| *it != plan.record).skip(1);
        inner.any(|inner| others.iter().any(|other| other.record == inner))
    };
    let is_java = dialect.is(Language::Java);
    if is_java {
        before.forget_places();
    }
    if is_java || plan.objects.values().flatten().any(|(_, it)| is_edited(it)) {
        after.forget_places();
    }
    Edit { name: plan.record.name.clone(), declared: plan.record.location.clone(), before, after }
}

/// Drafts the edit of a single variable or member. `before` is its present text and size, `after`
/// is its new row, and `preamble` is a declaration that the new row needs.
pub fn of_declaration(
    declaration: &Declaration,
    before: (String, u64),
    preamble: Option<String>,
    after: DraftRow,
    parts: &[&LinePart],
) -> Edit {
    let source_line = declaration.location.as_ref().map(|it| it.line);
    let named = |row| DraftRow { member: Some(declaration.name.clone()), source_line, ..row };
    let old = with_users(named(plain(before.0)), &[parts.into()]);
    let bytes = after.bytes;
    let rows =
        preamble.map(added).into_iter().chain([named(DraftRow { bytes: None, ..after })]).collect();
    Edit {
        name: declaration.name.clone(),
        declared: declaration.location.clone(),
        before: Draft { bytes: Some(before.1), starts_at: None, rows: vec![old] },
        after: Draft { bytes, starts_at: None, rows },
    }
}

impl DraftWriter<'_> {
    fn before(&self) -> Draft {
        let record = self.plan.record;
        let start = self.plan.objects.keys().find_map(|(_, start)| *start);
        let starts_at = start.map(|start| start.rem_euclid(self.line.cast_signed()).unsigned_abs());
        let mut members = Vec::from_iter(record.members.iter().enumerate());
        members.sort_by_key(|(_, member)| member.offset);
        let rows = members.into_iter().map(|(index, member)| {
            let row = self.row(member, self.declared(member), member.offset);
            let cache_line = starts_at.map(|start| start.saturating_add(member.offset) / self.line);
            let of = |parts: &Vec<_>| {
                parts.iter().filter(|(its, _)| *its == index).map(|(_, it)| *it).collect()
            };
            let copies: Vec<Vec<&LinePart>> = self.plan.objects.values().map(of).collect();
            (index, with_users(DraftRow { cache_line, ..row }, &copies))
        });
        let [head, foot] = self.dialect.brackets(record, self.stated_alignment()).map(plain);
        let rows =
            [self.kept_attributes(), vec![head], self.folded(rows.collect()), vec![foot]].concat();
        Draft { bytes: Some(record.bytes), starts_at, rows }
    }

    fn after(&self) -> Draft {
        let Self { plan, arrangement, dialect, .. } = *self;
        let spacing = dialect.spacing.bytes();
        let places = arrangement.places.iter().enumerate();
        let mut rows: Vec<_> = places
            .flat_map(|(at, it)| self.place(at, it).into_iter().map(|row| (it.member, row)))
            .collect();
        let pads_end = arrangement.needs_own_lines && !dialect.can_align();
        if let Some((last, _)) = rows.last().filter(|_| pads_end) {
            rows.push((*last, added(INDENT.to_owned() + &dialect.padding(0))));
        }
        // Without alignment, the struct may start anywhere in a line.
        rows.iter_mut().for_each(|(_, row)| _ = row.cache_line.take_if(|_| !dialect.can_align()));

        let is_in_head = arrangement.needs_own_lines && dialect.is(Language::Cpp);
        let alignment = self.stated_alignment().max(is_in_head.then_some(spacing));
        let [head, foot] = dialect.brackets(plan.record, alignment);
        let source_line = plan.record.location.as_ref().map(|it| it.line);
        let head = if is_in_head {
            DraftRow { source_line, ..aligned(head, spacing) }
        } else {
            plain(head)
        };
        let added = self.attributes().into_iter().map(added).collect();
        let rows =
            [added, self.kept_attributes(), vec![head], self.folded(rows), vec![plain(foot)]];
        Draft { bytes: Some(arrangement.bytes), starts_at: None, rows: rows.concat() }
    }

    fn stated_alignment(&self) -> Option<u64> {
        let Record { members, alignment, language, .. } = self.plan.record;
        let is_stated = members.iter().all(|member| member.alignment < *alignment);
        (is_stated && *language != Language::Java).then_some(*alignment)
    }

    fn kept_attributes(&self) -> Vec<DraftRow> {
        let stated = self.stated_alignment().filter(|_| self.dialect.is(Language::Rust));
        Vec::from_iter(stated.map(|bytes| plain(self.dialect.alignment(bytes))))
    }

    /// Returns the lines that are added before the struct.
    fn attributes(&self) -> Vec<String> {
        let Arrangement { groups, needs_own_lines, places, .. } = self.arrangement;
        let alignment = self.dialect.alignment(self.dialect.spacing.bytes());
        match self.dialect.language {
            Some(Language::Rust) if places.iter().any(|it| it.spacer.is_some()) => {
                let marker =
                    ["#[derive(Clone, Debug, Default)]", &alignment, "pub struct CacheLine;"];
                marker.into_iter().chain(["#[repr(C)]"]).map(String::from).collect()
            }
            Some(Language::Rust) if *needs_own_lines && groups.is_empty() => vec![alignment],
            Some(Language::Rust) if *needs_own_lines => vec![alignment, "#[repr(C)]".into()],
            Some(Language::Java) if self.plan.stands_alone && groups.is_empty() => vec![alignment],
            _ => Vec::new(),
        }
    }

    /// Returns the advised rows for one member. `at` is its position among the members.
    fn place(&self, at: usize, place: &MemberPlace) -> Vec<DraftRow> {
        let Self { plan, arrangement, dialect, line } = *self;
        let (member, spacing) = (&plan.record.members[place.member], dialect.spacing.bytes());
        let row = self.row(member, self.declared(member), place.offset);
        let row = DraftRow { change: place.is_moved.then_some(RowChange::Moved), ..row };
        let with = |text, bytes| {
            let DraftRow { text, change, alignment, .. } =
                aligned(format!("{INDENT}{text}"), bytes);
            vec![DraftRow { text, change, alignment, ..row.clone() }]
        };
        let before = |text: String| {
            let spacer =
                DraftRow { cache_line: row.cache_line, ..added(format!("{INDENT}{text}")) };
            vec![spacer, row.clone()]
        };
        let needs_own_lines = at == 0 && arrangement.needs_own_lines && dialect.is(Language::C);
        match (
            dialect.language,
            place.spacer.or(needs_own_lines.then_some(Spacer::Alignment(spacing))),
        ) {
            (Some(Language::Java), _) => {
                let group = arrangement.groups.iter().position(|it| it.contains(&place.member));
                let is_written = member.kind == MemberKind::Field && plan.is_written(place.member);
                let Some(group) = group.filter(|_| is_written) else { return vec![row] };
                with(format!("@Contended(\"{}\") {}", group + 1, self.declared(member)), spacing)
            }
            (_, None) => vec![row],
            (_, Some(Spacer::Padding)) => before(dialect.padding(at)),
            // A private field would break the initializers in other modules.
            (Some(Language::Rust), Some(_)) => match is_in_tuple(&member.declaration) {
                true => before("pub CacheLine,".into()),
                false => before(format!("pub _line_{}: CacheLine,", place.offset / line)),
            },
            (_, Some(Spacer::Alignment(bytes))) => {
                with(dialect.aligned(&self.declared(member), bytes), bytes)
            }
        }
    }

    fn declared(&self, Member { declaration, kind, .. }: &Member) -> String {
        match kind {
            MemberKind::Implicit if declaration.name.is_empty() => {
                self.dialect.comment(&format!("the base class {}", declaration.ty))
            }
            MemberKind::Implicit => self.dialect.comment(&declaration.name),
            _ => self.dialect.member(declaration),
        }
    }

    fn row(&self, member: &Member, text: String, offset: u64) -> DraftRow {
        DraftRow {
            member: Some(member.declaration.name.clone()),
            source_line: member.declaration.location.as_ref().map(|it| it.line),
            offset: Some(offset),
            bytes: Some(member.bytes),
            cache_line: Some(offset / self.line),
            ..plain(format!("{INDENT}{text}"))
        }
    }

    /// Replaces each run of rows that do not matter in a long struct by a comment. Each row comes
    /// with its member's index.
    fn folded(&self, rows: Vec<(usize, DraftRow)>) -> Vec<DraftRow> {
        let changed =
            self.arrangement.places.iter().filter(|it| it.spacer.is_some()).map(|it| it.member);
        let used = self.plan.objects.values().flatten().map(|(member, _)| *member);
        let wanted = BTreeSet::from_iter(changed.chain(used));
        let matters =
            |(member, row): &(usize, DraftRow)| wanted.contains(member) || row.change.is_some();
        let is_shown = |at: usize| {
            rows.len() <= WHOLE_STRUCT
                || rows[at.saturating_sub(1)..].iter().take(2 + at.min(1)).any(matters)
        };
        let marked: Vec<_> =
            rows.iter().enumerate().map(|(at, (_, row))| (is_shown(at), row)).collect();
        let folded =
            |count| INDENT.to_owned() + &self.dialect.comment(&format!("{count} more members"));
        let runs = marked.chunk_by(|a, b| !a.0 && !b.0);
        runs.map(|run| if let [(_, row)] = run { (*row).clone() } else { plain(folded(run.len())) })
            .collect()
    }
}

pub fn plain(text: String) -> DraftRow {
    DraftRow { text: text.into(), ..DraftRow::default() }
}

pub fn aligned(text: String, bytes: u64) -> DraftRow {
    DraftRow { change: Some(RowChange::Aligned), alignment: Some(bytes), ..plain(text) }
}

pub fn retyped(text: String, bytes: u64) -> DraftRow {
    DraftRow { change: Some(RowChange::Retyped), bytes: Some(bytes), ..plain(text) }
}

fn added(text: String) -> DraftRow {
    DraftRow { change: Some(RowChange::Added), ..plain(text) }
}

/// Adds who reads and who writes to a row. `copies` has the parts of each object that the row
/// stands for.
fn with_users<'a>(row: DraftRow, copies: &[Vec<&LinePart<'a>>]) -> DraftRow {
    let users = |wanted: fn(&&Access) -> bool| {
        let of_copy = |parts: &Vec<&LinePart<'a>>| {
            Vec::from_iter(parts.iter().flat_map(|it| it.accesses.iter().copied()).filter(wanted))
        };
        let accesses = Vec::from_iter(copies.iter().map(of_copy));
        let threads =
            accesses.iter().map(|all| BTreeSet::from_iter(all.iter().map(|it| it.tid)).len());
        let threads = threads.max().filter(|threads| *threads > 0)?.try_into().ok()?;
        Some(MemberUsers { threads, functions: functions(accesses.concat()) })
    };
    DraftRow { written_by: users(|it| it.writes()), read_by: users(|it| !it.writes()), ..row }
}

fn functions(accesses: Vec<&Access>) -> Vec<Text> {
    // Only some of the samples in a lock's function know their caller.
    let has_callers = accesses.iter().any(|access| access.via.is_some());
    let known = accesses.into_iter().filter(|it| !has_callers || !it.in_lock || it.via.is_some());
    let names = Access::ranked_by(known, |access| access.symbol.as_ref());
    names.into_iter().take(MAX_FUNCTIONS).map(|(name, _)| name.clone()).collect()
}
