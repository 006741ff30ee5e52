//! What makes a finding the same one in another run or another build: its object, fields and
//! functions, and never an address, a line number, or a name that all locks have in common.

mod common;
mod index;
mod names;
mod stable;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

pub(crate) use common::is_common_code;
use common::{is_common_function, is_common_type};
pub use index::Index;
use names::{Names, Use};
use stable::{stable, stable_field};

use crate::{Access, Finding, FindingId, Line, Snapshot, Storage};

#[derive(Debug)]
pub struct Identity {
    objects: BTreeSet<String>,
    /// Whether one of them is a variable, or a type that is more than a lock or an atomic.
    has_own_object: bool,
    fields: Names,
    written_fields: Names,
    functions: Names,
    /// The functions that called a lock's or an atomic's, where the object does not tell.
    callers: Names,
    label: String,
}

impl Identity {
    /// One for each finding, in order.
    pub fn all(snapshot: &Snapshot) -> Vec<Self> {
        let findings = snapshot.findings.iter().zip(lines_by_finding(snapshot));
        findings.map(|(finding, lines)| Self::new(finding, &lines, &Use::all(&lines))).collect()
    }

    fn new(finding: &Finding, lines: &[&Line], uses: &[Use]) -> Self {
        let has_own_object = lines.iter().any(|line| line.storage == Storage::Global)
            && !finding.objects.is_empty()
            || finding.objects.iter().any(|object| !is_common_type(object));
        let written_fields = fields(uses.iter().filter(|it| it.writes()));
        let fields = fields(uses);
        let functions = Names::new(uses, |access| {
            access.symbol.as_deref().filter(|_| !is_in_common_code(access)).map(stable)
        });
        let by_callers = uses.iter().filter(|_| !has_own_object);
        let callers = Names::new(by_callers, |access| own_caller(access).map(stable));

        let mut label = match (&finding.object, finding.lines.first()) {
            (Some(object), _) => object.to_string(),
            (None, Some(line)) => format!("unnamed data at {line}"),
            (None, None) => "unnamed data".into(),
        };
        label.extend(fields.listed().map(|fields| format!(" ({fields})")));
        let symbols = || Names::new(uses, |it| it.symbol.as_deref().map(stable));
        let code = functions.listed().or_else(|| symbols().listed());
        label.extend(code.map(|functions| format!(" in {functions}")));
        label.extend(callers.listed().map(|callers| format!(", called from {callers}")));
        let objects = finding.objects.iter().map(|object| stable(object)).collect();
        Self { objects, has_own_object, fields, written_fields, functions, callers, label }
    }

    /// The finding in a few words.
    pub fn label(&self) -> &str {
        &self.label
    }

    /// Without a name of its own, a finding cannot be told from others, and matches none.
    pub fn is_named(&self) -> bool {
        self.has_own_object || self.functions.stand_out() || self.callers.stand_out()
    }

    /// Whether `other` is this finding again, with no new field or function that matters.
    pub fn covers(&self, other: &Self) -> bool {
        let neither = self.objects.is_empty() && other.objects.is_empty();
        (neither || !self.objects.is_disjoint(&other.objects))
            && self.is_named()
            && other.is_named()
            && other.telling_fields().all(|field| self.fields.has(field))
            && self.comparable_code(other).all(|(own, others)| own.cover(others))
    }

    /// The main ones that are written, if any is. Which of a reader's fields a run catches is
    /// partly chance, and the cure is the same for all.
    fn telling_fields(&self) -> impl Iterator<Item = &str> {
        let any_is_written = self.fields.main().any(|field| self.written_fields.has(field));
        self.fields.main().filter(move |field| !any_is_written || self.written_fields.has(field))
    }

    /// The share of `other`'s timer samples that is at fields or functions which this one lacks.
    pub fn lacks(&self, other: &Self) -> f64 {
        let in_code = self.comparable_code(other).map(|(own, others)| own.lack(others));
        in_code.fold(self.fields.lack(&other.fields), f64::max)
    }

    /// Not every run or release knows callers. Where one does not, the other names must do.
    fn comparable_code<'a>(
        &'a self,
        other: &'a Self,
    ) -> impl Iterator<Item = (&'a Names, &'a Names)> {
        let has_other_names = other.functions.stand_out();
        let callers = (!(self.callers.is_empty() && has_other_names))
            .then_some((&self.callers, &other.callers));
        [(&self.functions, &other.functions)].into_iter().chain(callers)
    }

    /// It rests on one name. With more, any that a run only just saw, or just missed, would change it.
    fn id(&self, uses: &[Use]) -> Option<FindingId> {
        let object = self.objects.first().map(String::as_str);
        if self.has_own_object {
            let field = self.written_fields.main().next().or(self.fields.main().next());
            return field.or(object).map(FindingId::of);
        }
        let unnamed_code = Names::new(uses, |access| {
            let offset = access.code_offset.filter(|_| !is_in_common_code(access))?;
            Some(format!("{offset:>18}"))
        });
        let function = self.functions.main().chain(self.callers.main()).min();
        let code = function.or(unnamed_code.main().next())?;
        Some(FindingId::of(&format!("{} in {code}", object.unwrap_or_default())))
    }
}

/// Gives an id to each finding that has none, as far as its names allow.
pub fn add_ids(snapshot: &mut Snapshot) {
    let id = |(finding, lines): (&Finding, Vec<&Line>)| {
        finding.id.clone().or_else(|| {
            let uses = Use::all(&lines);
            Identity::new(finding, &lines, &uses).id(&uses)
        })
    };
    let ids: Vec<_> = snapshot.findings.iter().zip(lines_by_finding(snapshot)).map(id).collect();
    snapshot.findings.iter_mut().zip(ids).for_each(|(finding, id)| finding.id = id);
}

fn lines_by_finding(snapshot: &Snapshot) -> Vec<Vec<&Line>> {
    let mut lines = vec![Vec::new(); snapshot.findings.len()];
    for line in &snapshot.lines {
        if let Some(of_finding) = line.finding.and_then(|index| lines.get_mut(index)) {
            of_finding.push(line);
        }
    }
    lines
}

fn fields<'a>(uses: impl IntoIterator<Item = &'a Use<'a>>) -> Names {
    Names::new(uses, |access| stable_field(access.field_paths.as_ref()?))
}

fn is_in_common_code(access: &Access) -> bool {
    is_common_code(access.symbol.as_deref(), access.object_file.as_deref())
}

fn own_caller(access: &Access) -> Option<&str> {
    let callers = access.callers.iter().flat_map(|frames| frames.iter());
    let inliners =
        access.inlined_into.iter().filter(|_| !is_common_code(None, access.object_file.as_deref()));
    let mut outwards = inliners.chain(callers.map_while(|frame| frame.symbol.as_ref()));
    let own = outwards.find(|name| !is_common_function(name));
    own.filter(|_| is_in_common_code(access)).map(|name| &**name)
}
