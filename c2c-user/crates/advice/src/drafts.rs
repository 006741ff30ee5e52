//! Declarations as they are and as advised, row by row.

use std::collections::BTreeSet;

use c2c_model::{Declaration, Language, Member, MemberKind, Record, Text};

use super::dialect::{Dialect, is_in_tuple};
use super::parts::{Part, record};
use super::plan::{Arrangement, Lead, Place, Plan};
use super::rearrange::Layout;
use c2c_report::{Access, Change, Draft, Edit, Row, Users};

/// A longer struct shows only the members that matter, and their neighbours.
const WHOLE_STRUCT: usize = 12;
const MAX_FUNCTIONS: usize = 3;
const INDENT: &str = "    ";

struct Drafter<'a> {
    plan: &'a Plan<'a>,
    arrangement: &'a Arrangement,
    dialect: Dialect,
    line: u64,
}

pub fn of_struct(plan: &Plan, arrangement: &Arrangement, layout: &Layout) -> Edit {
    let Layout { case, dialect, plans: others, .. } = layout;
    let drafter = Drafter { plan, arrangement, dialect: *dialect, line: case.size.bytes() };
    let (mut before, mut after) = (drafter.before(), drafter.after());
    let is_edited = |part: &Part| {
        let held = part.holders().iter().filter_map(|it| record(part.line, it)).map(|(it, _)| it);
        let mut inner = held.skip_while(|it| *it != plan.record).skip(1);
        inner.any(|inner| others.iter().any(|other| other.record == inner))
    };
    if case.dialect.is(Language::Java) {
        before.forget_places();
    }
    if case.dialect.is(Language::Java)
        || plan.objects.values().flatten().any(|(_, it)| is_edited(it))
    {
        after.forget_places();
    }
    Edit { name: plan.record.name.clone(), declared: plan.record.location.clone(), before, after }
}

/// A variable or a member by itself. `after` is its new row, and `preamble` what that needs.
pub fn of_declaration(
    declaration: &Declaration,
    before: (String, u64),
    preamble: Option<String>,
    after: Row,
    parts: &[&Part],
) -> Edit {
    let source_line = declaration.location.as_ref().map(|it| it.line);
    let named = |row| Row { member: Some(declaration.name.clone()), source_line, ..row };
    let old = with_users(named(plain(before.0)), &[parts.into()]);
    let bytes = after.bytes;
    let rows =
        preamble.map(added).into_iter().chain([named(Row { bytes: None, ..after })]).collect();
    Edit {
        name: declaration.name.clone(),
        declared: declaration.location.clone(),
        before: Draft { bytes: Some(before.1), starts_at: None, rows: vec![old] },
        after: Draft { bytes, starts_at: None, rows },
    }
}

impl Drafter<'_> {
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
            let copies: Vec<Vec<&Part>> = self.plan.objects.values().map(of).collect();
            (index, with_users(Row { cache_line, ..row }, &copies))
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
        if let Some((last, _)) =
            rows.last().filter(|_| arrangement.is_marked && !dialect.can_align())
        {
            rows.push((*last, added(INDENT.to_owned() + &dialect.padding(0))));
        }
        // Without alignment, the struct may start anywhere in a line.
        rows.iter_mut().for_each(|(_, row)| _ = row.cache_line.take_if(|_| !dialect.can_align()));

        let is_in_head = arrangement.is_marked && dialect.is(Language::Cpp);
        let [head, foot] = dialect
            .brackets(plan.record, self.stated_alignment().max(is_in_head.then_some(spacing)));
        let head = match is_in_head {
            true => Row {
                source_line: plan.record.location.as_ref().map(|it| it.line),
                ..aligned(head, spacing)
            },
            false => plain(head),
        };
        let attributes = self.attributes().into_iter().map(added).collect();
        let rows =
            [attributes, self.kept_attributes(), vec![head], self.folded(rows), vec![plain(foot)]]
                .concat();
        Draft { bytes: Some(arrangement.bytes), starts_at: None, rows }
    }

    fn stated_alignment(&self) -> Option<u64> {
        let Record { members, alignment, language, .. } = self.plan.record;
        let is_stated = members.iter().all(|member| member.alignment < *alignment);
        (is_stated && *language != Language::Java).then_some(*alignment)
    }

    fn kept_attributes(&self) -> Vec<Row> {
        let stated = self.stated_alignment().filter(|_| self.dialect.is(Language::Rust));
        Vec::from_iter(stated.map(|bytes| plain(self.dialect.alignment(bytes))))
    }

    /// What is added before the struct.
    fn attributes(&self) -> Vec<String> {
        let Arrangement { groups, is_marked, places, .. } = self.arrangement;
        let alignment = self.dialect.alignment(self.dialect.spacing.bytes());
        match self.dialect.language {
            Some(Language::Rust) if places.iter().any(|it| it.lead.is_some()) => {
                let marker =
                    ["#[derive(Clone, Debug, Default)]", &alignment, "pub struct CacheLine;"];
                marker.into_iter().chain(["#[repr(C)]"]).map(String::from).collect()
            }
            Some(Language::Rust) if *is_marked && groups.is_empty() => vec![alignment],
            Some(Language::Rust) if *is_marked => vec![alignment, "#[repr(C)]".into()],
            Some(Language::Java) if self.plan.stands_alone && groups.is_empty() => vec![alignment],
            _ => Vec::new(),
        }
    }

    /// `at` is its place among the members.
    fn place(&self, at: usize, place: &Place) -> Vec<Row> {
        let Self { plan, arrangement, dialect, line } = *self;
        let (member, spacing) = (&plan.record.members[place.member], dialect.spacing.bytes());
        let row = self.row(member, self.declared(member), place.offset);
        let row = Row { change: place.is_moved.then_some(Change::Moved), ..row };
        let with = |text, bytes| {
            let Row { text, change, alignment, .. } = aligned(format!("{INDENT}{text}"), bytes);
            vec![Row { text, change, alignment, ..row.clone() }]
        };
        let before = |text: String| {
            vec![
                Row { cache_line: row.cache_line, ..added(format!("{INDENT}{text}")) },
                row.clone(),
            ]
        };
        let is_marked = at == 0 && arrangement.is_marked && dialect.is(Language::C);
        match (dialect.language, place.lead.or(is_marked.then_some(Lead::Alignment(spacing)))) {
            (Some(Language::Java), _) => {
                let group = arrangement.groups.iter().position(|it| it.contains(&place.member));
                match group
                    .filter(|_| member.kind == MemberKind::Field && plan.is_written(place.member))
                {
                    Some(group) => with(
                        format!("@Contended(\"{}\") {}", group + 1, self.declared(member)),
                        spacing,
                    ),
                    None => vec![row],
                }
            }
            (_, None) => vec![row],
            (_, Some(Lead::Padding)) => before(dialect.padding(at)),
            // A private field would break the initializers in other modules.
            (Some(Language::Rust), Some(_)) => match is_in_tuple(&member.declaration) {
                true => before("pub CacheLine,".into()),
                false => before(format!("pub _line_{}: CacheLine,", place.offset / line)),
            },
            (_, Some(Lead::Alignment(bytes))) => {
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

    fn row(&self, member: &Member, text: String, offset: u64) -> Row {
        Row {
            member: Some(member.declaration.name.clone()),
            source_line: member.declaration.location.as_ref().map(|it| it.line),
            offset: Some(offset),
            bytes: Some(member.bytes),
            cache_line: Some(offset / self.line),
            ..plain(format!("{INDENT}{text}"))
        }
    }

    /// Each row comes with its member.
    fn folded(&self, rows: Vec<(usize, Row)>) -> Vec<Row> {
        let changed =
            self.arrangement.places.iter().filter(|it| it.lead.is_some()).map(|it| it.member);
        let used = self.plan.objects.values().flatten().map(|(member, _)| *member);
        let wanted = BTreeSet::from_iter(changed.chain(used));
        let matters =
            |(member, row): &(usize, Row)| wanted.contains(member) || row.change.is_some();
        let is_shown = |at: usize| {
            rows.len() <= WHOLE_STRUCT
                || rows[at.saturating_sub(1)..].iter().take(2 + at.min(1)).any(matters)
        };
        let marked: Vec<_> =
            rows.iter().enumerate().map(|(at, (_, row))| (is_shown(at), row)).collect();
        let runs = marked.chunk_by(|a, b| !a.0 && !b.0).map(|run| match run {
            [(_, row)] => (*row).clone(),
            _ => plain(
                INDENT.to_owned() + &self.dialect.comment(&format!("{} more members", run.len())),
            ),
        });
        runs.collect()
    }
}

pub fn plain(text: String) -> Row {
    Row { text: text.into(), ..Row::default() }
}

pub fn aligned(text: String, bytes: u64) -> Row {
    Row { change: Some(Change::Aligned), alignment: Some(bytes), ..plain(text) }
}

pub fn retyped(text: String, bytes: u64) -> Row {
    Row { change: Some(Change::Retyped), bytes: Some(bytes), ..plain(text) }
}

fn added(text: String) -> Row {
    Row { change: Some(Change::Added), ..plain(text) }
}

/// `copies` has the parts of each object that the row stands for.
fn with_users(row: Row, copies: &[Vec<&Part>]) -> Row {
    let users = |wanted: fn(&&Access) -> bool| {
        let accesses = copies.iter().map(|parts| {
            Vec::from_iter(
                parts.iter().flat_map(|part| part.accesses.iter().copied()).filter(wanted),
            )
        });
        let accesses: Vec<_> = accesses.collect();
        let threads =
            accesses.iter().map(|all| BTreeSet::from_iter(all.iter().map(|it| it.tid)).len());
        let threads = threads.max().filter(|threads| *threads > 0)?.try_into().ok()?;
        Some(Users { threads, functions: functions(accesses.concat()) })
    };
    Row { written_by: users(|it| it.writes()), read_by: users(|it| !it.writes()), ..row }
}

fn functions(accesses: Vec<&Access>) -> Vec<Text> {
    // Only some of the samples in a lock's function know their caller.
    let has_callers = accesses.iter().any(|access| access.via.is_some());
    let known = accesses.into_iter().filter(|it| !has_callers || !it.in_lock || it.via.is_some());
    let names = Access::ranked_by(known, |access| access.symbol.as_ref());
    names.into_iter().take(MAX_FUNCTIONS).map(|(name, _)| name.clone()).collect()
}
