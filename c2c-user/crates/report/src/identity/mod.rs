//! Decides whether a finding is the same one in another run or another build. That depends on its
//! object, fields and functions, and never on an address, a line number, or a name that all locks
//! have in common.

mod executables;
mod index;
mod names;
mod stable;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use c2c_model::{Text, is_common_code, is_common_type};
pub use executables::{ExecutablePairs, stable_name};
pub use index::IdentityIndex;
use names::{AccessGroup, WeightedNames};
use stable::stable;
pub use stable::stable_field;

use crate::{Access, Finding, FindingId, Line, Report, Storage};

/// The names by which a finding is recognized in another run. A name is a main one if it has enough
/// of the evidence that another run would see it too.
#[derive(Debug)]
pub struct Identity {
    objects: BTreeSet<String>,
    has_own_object: bool,
    fields: WeightedNames,
    written_fields: WeightedNames,
    functions: WeightedNames,
    /// The functions that called a lock's or an atomic's.
    callers: WeightedNames,
    label: String,
}

impl Identity {
    /// Returns the identity of each finding, in order.
    pub fn all(report: &Report) -> Vec<Self> {
        let findings = report.findings.iter().zip(lines_by_finding(report));
        findings
            .map(|(finding, lines)| Self::new(finding, &lines, &AccessGroup::all(&lines)))
            .collect()
    }

    /// Returns the identity of a part of a finding. `lines` hold only that part's accesses.
    pub fn of_part(finding: &Finding, lines: &[Line]) -> Self {
        let lines = Vec::from_iter(lines);
        Self::new(finding, &lines, &AccessGroup::all(&lines))
    }

    fn new(finding: &Finding, lines: &[&Line], uses: &[AccessGroup]) -> Self {
        let has_own_object = has_own_object(&finding.objects, lines.iter().copied());
        let written_fields = fields(uses.iter().filter(|it| it.writes()));
        let fields = fields(uses);
        let functions = WeightedNames::new(uses, |access| own_function(access).map(stable));
        let callers = WeightedNames::new(uses, |access| own_caller(access).map(stable));

        let mut label = match (finding.object(), finding.lines.first()) {
            (Some(object), _) => object.to_string(),
            (None, Some(line)) => format!("unnamed data at {line}"),
            (None, None) => "unnamed data".into(),
        };
        label.extend(fields.listed().map(|fields| format!(" ({fields})")));
        let symbols = || WeightedNames::new(uses, |it| accessor(it).0.map(stable));
        let code = functions.listed().or_else(|| symbols().listed());
        label.extend(code.map(|functions| format!(" in {functions}")));
        label.extend(callers.listed().map(|callers| format!(", called from {callers}")));
        let objects = finding.objects.iter().map(|object| stable(object)).collect();
        Self { objects, has_own_object, fields, written_fields, functions, callers, label }
    }

    /// Describes the finding in a few words.
    pub fn label(&self) -> &str {
        &self.label
    }

    pub fn main_fields(&self) -> Vec<Text> {
        self.fields.main().map(Text::from).collect()
    }

    pub fn main_functions(&self) -> Vec<Text> {
        self.functions.main().chain(self.callers.main()).map(Text::from).collect()
    }

    /// Returns the field that its id is made from, if it is in an object of the program's own.
    pub fn id_field(&self) -> Option<&str> {
        let field = self.written_fields.main().next().or(self.fields.main().next());
        field.filter(|_| self.has_own_object)
    }

    /// Returns the function that its id is made from, if it is in no object of the program's own.
    pub fn id_function(&self) -> Option<&str> {
        let function = self.callers.main().next().or(self.functions.main().next());
        function.filter(|_| !self.has_own_object)
    }

    /// Returns whether it has a name of its own. A finding without one cannot be told from others,
    /// and matches none.
    pub fn is_named(&self) -> bool {
        self.has_other_names() || self.callers.has_main()
    }

    /// Returns whether `other` is this finding again, with no new field or function that matters.
    pub fn covers(&self, other: &Self) -> bool {
        let neither = self.objects.is_empty() && other.objects.is_empty();
        (neither || !self.objects.is_disjoint(&other.objects))
            && self.is_named()
            && other.is_named()
            && other.key_fields().all(|field| self.fields.has(field))
            && self
                .comparable_code(other)
                .flat_map(WeightedNames::main)
                .all(|name| self.has_code(name))
    }

    /// Returns the main fields that are written or, if none is, all the main fields. Which of a
    /// reader's fields a run catches is partly chance, and the cure is the same for all of them.
    fn key_fields(&self) -> impl Iterator<Item = &str> {
        let any_is_written = self.fields.main().any(|field| self.written_fields.has(field));
        self.fields.main().filter(move |field| !any_is_written || self.written_fields.has(field))
    }

    /// Returns the share of `other`'s timer samples that is at fields or functions which this one
    /// lacks.
    pub fn lacks(&self, other: &Self) -> f64 {
        let in_code =
            self.comparable_code(other).map(|names| names.share_beyond(|it| self.has_code(it)));
        in_code.fold(other.fields.share_beyond(|field| self.fields.has(field)), f64::max)
    }

    /// Looks among both functions and callers, since one build may inline a function that another
    /// calls.
    fn has_code(&self, function: &str) -> bool {
        self.functions.has(function) || self.callers.has(function)
    }

    /// Returns `other`'s functions, and its callers if those can be compared. Not every run or
    /// release knows callers, and then the other names have to do.
    fn comparable_code<'a>(&self, other: &'a Self) -> impl Iterator<Item = &'a WeightedNames> {
        let compares_callers = !self.callers.is_empty() || !other.has_other_names();
        [&other.functions].into_iter().chain(compares_callers.then_some(&other.callers))
    }

    fn has_other_names(&self) -> bool {
        self.has_own_object || self.functions.has_main()
    }

    /// Makes an id from a single name. An id made from more would change with any name that a run
    /// only just saw, or just missed.
    fn id(&self, uses: &[AccessGroup]) -> Option<FindingId> {
        let object = self.objects.first().map(String::as_str);
        if self.has_own_object {
            return self.id_field().or(object).map(FindingId::of);
        }
        let unnamed_code = WeightedNames::new(uses, |access| {
            let offset = access
                .code_offset
                .filter(|_| !is_common_code(None, access.object_file.as_deref()))?;
            Some(format!("{offset:>18}"))
        });
        let code = self.id_function().or(unnamed_code.main().next())?;
        Some(FindingId::of(&format!("{} in {code}", object.unwrap_or_default())))
    }
}

/// Gives an id to each finding that has none, as far as its names allow.
pub fn add_ids(report: &mut Report) {
    let id = |(finding, lines): (&Finding, Vec<&Line>)| {
        finding.id.clone().or_else(|| {
            let uses = AccessGroup::all(&lines);
            Identity::new(finding, &lines, &uses).id(&uses)
        })
    };
    let ids: Vec<_> = report.findings.iter().zip(lines_by_finding(report)).map(id).collect();
    report.findings.iter_mut().zip(ids).for_each(|(finding, id)| finding.id = id);
}

/// Returns the lines of each finding, in the order of the findings.
pub fn lines_by_finding(report: &Report) -> Vec<Vec<&Line>> {
    let mut lines = vec![Vec::new(); report.findings.len()];
    for line in &report.lines {
        if let Some(of_finding) = line.finding.and_then(|index| lines.get_mut(index)) {
            of_finding.push(line);
        }
    }
    lines
}

fn fields<'a>(uses: impl IntoIterator<Item = &'a AccessGroup<'a>>) -> WeightedNames {
    WeightedNames::new(uses, |access| stable_field(access.field.as_ref()?))
}

/// Returns whether one of the objects is a variable, or a type that is more than a lock or an
/// atomic.
pub fn has_own_object<'a>(objects: &[Text], mut lines: impl Iterator<Item = &'a Line>) -> bool {
    !objects.is_empty() && lines.any(|line| line.storage == Storage::Global)
        || objects.iter().any(|object| !is_common_type(object))
}

/// Returns the accessing function and its file.
fn accessor(access: &Access) -> (Option<&str>, Option<&str>) {
    match access.called().next() {
        Some(frame) => (frame.symbol.as_deref(), frame.object_file.as_deref()),
        None => (access.symbol.as_deref(), access.object_file.as_deref()),
    }
}

fn own_function(access: &Access) -> Option<&str> {
    let (symbol, file) = accessor(access);
    symbol.filter(|_| !is_common_code(symbol, file))
}

fn own_caller(access: &Access) -> Option<&str> {
    let (symbol, file) = (access.symbol.as_deref(), access.object_file.as_deref());
    if !is_common_code(symbol, file) {
        return symbol.filter(|_| access.called().next().is_some());
    }
    // A saved snapshot may show an access at the lock's own function.
    let callers = access.callers.iter().flat_map(|frames| frames.iter());
    let callers = callers.map_while(|it| Some((it.symbol.as_deref()?, it.object_file.as_deref())));
    let mut outwards = access.inlined_into.iter().map(|name| (&**name, file)).chain(callers);
    outwards.find(|(name, file)| !is_common_code(Some(name), *file)).map(|(name, _)| name)
}
