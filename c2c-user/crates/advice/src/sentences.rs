//! Describes a new layout in words.

use c2c_model::{ContainerKind, FieldName, FieldPath, FieldStep, Language, prose_list};
use c2c_report::{Remedy, Storage};

use super::conflict::{Conflict, Elements, Relation, Unit};
use super::dialect::{Dialect, is_in_tuple};
use super::facts::Facts;
use super::parts::LinePart;
use super::plan::{Arrangement, MemberPlace, StructPlan};
use super::relayout::{Relayout, name};

/// A type with a longer name is not spelled out in a sentence.
const LONGEST_TYPE: usize = 40;
const CONTAINERS: [(&str, &str); 2] = [("vector<", "std::vector"), ("Vec<", "Vec")];

impl Relayout<'_> {
    /// Says how to end one conflict. `arrangements` has the new layout of each of the plans.
    pub fn words(
        &self,
        conflict: &Conflict,
        all: &[Conflict],
        arrangements: &[Arrangement],
    ) -> (Remedy, String) {
        let (Conflict { written, other, .. }, size) = (conflict, self.dialect.spacing);
        let object = written.line.object().map(|object| format!("`{object}`"));
        match conflict.relation {
            Relation::Fields(known) => {
                let index =
                    known.and_then(|(of, _)| self.plans.iter().position(|it| it.record == of));
                let planned = index.map(|index| (&self.plans[index], &arrangements[index]));
                (Remedy::SeparateFields, self.fields(conflict, planned))
            }
            Relation::Elements(elements) => self.elements(elements, written),
            Relation::Slots(unit) => {
                let pad = match unit {
                    Unit::Unknown if object.is_none() => {
                        format!("If those are fields, put {size} bytes between them. Otherwise pad")
                    }
                    _ => "Pad".into(),
                };
                let text = format!(
                    "each thread uses its own slot, next to another's. {pad} each array element, \
                     or align each allocation, to {size} bytes: {}.",
                    self.how(unit)
                );
                (Remedy::PadElements, text)
            }
            Relation::Allocations(units) => {
                let mut hows = units.map(|unit| self.how(unit)).to_vec();
                hows.dedup();
                let (of, how) = (object.unwrap_or("small objects".into()), hows.join("; and "));
                let text = format!(
                    "separate allocations of {of} landed in one cache line. Align each allocation \
                     to {size} bytes: {how}."
                );
                (Remedy::AlignAllocations, text)
            }
            Relation::Variables => {
                let is_variable = |it: &&Conflict| matches!(it.relation, Relation::Variables);
                let parts = all.iter().filter(is_variable).flat_map(|it| [it.written, it.other]);
                let names = std::collections::BTreeSet::from_iter(parts.filter_map(variable_name));
                let how = match self.dialect.language {
                    Some(Language::C | Language::Cpp) => {
                        format!("declare each {}", self.dialect.alignment(size.bytes()))
                    }
                    _ => self.dialect.wrap(),
                };
                let names =
                    if names.len() > 1 { list(names) } else { format!("{written} and {other}") };
                let text = format!(
                    "the linker placed {names}, which are separate variables, side by side. Give \
                     each its own cache line: {how}."
                );
                (Remedy::SeparateVariables, text)
            }
            Relation::Count(unit) => {
                let held = if written.counts_references() { other } else { written };
                let value = match (unit, held.paths().first()) {
                    (Unit::Record(record), _) => name(record),
                    (_, Some(path)) => format!("`{}`", path.object),
                    (_, None) => "the value".into(),
                };
                let how = self.how(unit);
                let text = format!(
                    "the reference count, which each copy of the pointer writes, is beside the \
                     value. Align {value} to {size} bytes, which leaves the count a line of its \
                     own: {how}."
                );
                (Remedy::AlignAllocations, text)
            }
        }
    }

    fn fields(&self, conflict: &Conflict, planned: Option<(&StructPlan, &Arrangement)>) -> String {
        let (Conflict { written, other, .. }, dialect) = (conflict, self.dialect);
        let [first, second] =
            if written.offset < other.offset { [written, other] } else { [other, written] };
        let is_mostly_read =
            other.writers.is_subset(&written.writers) && other.writers != written.writers;
        let [written, other, first, second] =
            [written, other, first, second].map(|it| it.without_indexes());
        let pair = match is_mostly_read {
            true => format!(
                "move {written}, which is written, onto a cache line of its own, away from \
                 {other}, which is mostly read"
            ),
            false => format!(
                "give {second} its own cache line, away from {first}, which another thread writes"
            ),
        };
        let whole = |groups: Vec<String>| {
            let numbered = groups.iter().zip(1..).map(|(it, number)| format!("({number}) {it}"));
            let numbered = Vec::from_iter(numbered).join("; ");
            format!("keep these groups of fields on separate cache lines: {numbered}")
        };
        let Some((plan, Arrangement { groups, places, .. })) = planned else {
            let groups = self.facts.finding.layout.iter().flatten().map(list).collect::<Vec<_>>();
            let how = dialect.start_lines_at("the first of each group");
            return match groups.len() > 2 {
                true => format!("{}. To do that, {how}.", whole(groups)),
                false => format!("{pair}: {}.", dialect.start_lines_at(&second)),
            };
        };
        let member = |index: &usize| &plan.record.members[*index].declaration.name;
        let starts = places.iter().filter(|place| match dialect.is(Language::Java) {
            true => plan.is_written(place.member),
            false => place.spacer.is_some(),
        });
        let mut how = match list(starts.map(|place| member(&place.member))) {
            none if none.is_empty() => dialect.align_struct(&name(plan.record)),
            starts => dialect.start_lines_at(&starts),
        };
        let moved = list(places.iter().filter(|it| it.is_moved).map(|it| member(&it.member)));
        if !moved.is_empty() {
            how = format!(
                "move {moved} up to the rest of the group, minding any initializer that goes by \
                 position, and {how}"
            );
        }
        let is_bystander = |place: &&MemberPlace| {
            place.spacer.is_some() && plan.parts_in(place.member).next().is_none()
        };
        let others = list(places.iter().filter(is_bystander).map(|it| member(&it.member)));
        if !others.is_empty() && !plan.pads_start {
            how += &format!(
                ". The change to {others} only keeps it out of the new lines, as it is out of the \
                 old one"
            );
        }
        if groups.concat().len() <= 2 {
            return format!("{pair}: {how}.");
        }
        let groups = groups.iter().map(|group| list(group.iter().map(member))).collect();
        format!("in {}, {}. To do that, {how}.", name(plan.record), whole(groups))
    }

    fn elements(&self, elements: Elements, part: &LinePart) -> (Remedy, String) {
        let (size, array) = (self.dialect.spacing, array_name(self.facts, elements, part));
        if let Some((bytes, shift)) = elements.bytes.zip(elements.shift(self.facts.size)) {
            let (how, alignment) = (self.how(elements.unit), self.dialect.alignment(size.bytes()));
            let how = match elements.unit {
                _ if !self.dialect.can_align() => format!("this language cannot, so {how}"),
                Unit::Record(_) => how,
                _ => format!("declare it {alignment}, or allocate it with that alignment"),
            };
            let text = format!(
                "each element of {array} is {bytes} bytes, a whole number of cache lines, but \
                 starts {shift} bytes into one. So one element's end shares a line with the next \
                 one's start. Its fields need no change. Align the array to {size} bytes: {how}."
            );
            return (Remedy::AlignArray, text);
        }
        let how = match self.dialect.is(Language::Java) {
            true => format!(
                "an array's elements take no annotation, so make the array longer, and use only \
                 elements that are {size} bytes apart"
            ),
            false => self.how(elements.unit),
        };
        let why = match elements.bytes.is_some_and(|bytes| bytes > self.facts.size.bytes() / 2) {
            true => "one's end shares a cache line with the next one's start",
            false => "several fit in one cache line",
        };
        let text = format!(
            "threads use different elements of {array}, but {why}. Pad each element to a multiple \
             of {size} bytes: {how}."
        );
        (Remedy::PadElements, text)
    }

    /// Says how to give each object of a type cache lines of its own.
    fn how(&self, unit: Unit) -> String {
        match unit {
            Unit::Record(record) => self.dialect.align_struct(&name(record)),
            Unit::Opaque(ty) => {
                let is_spelled = !self.dialect.is(Language::C) && ty.len() <= LONGEST_TYPE;
                let wrapped = self.dialect.wrapped(ty, 1).filter(|_| is_spelled);
                let result = wrapped.map(|(it, _)| format!(", so that each is a `{it}`"));
                self.dialect.wrap() + &result.unwrap_or_default()
            }
            Unit::Row | Unit::Unknown => self.dialect.wrap(),
        }
    }
}

impl Conflict<'_> {
    /// Returns whether one sentence of advice covers both conflicts.
    pub fn is_like(&self, other: &Self) -> bool {
        let subject = |conflict: &Self| match conflict.relation {
            Relation::Fields(Some((record, _)))
            | Relation::Elements(Elements { unit: Unit::Record(record), .. }) => {
                Some(record.name.clone())
            }
            _ => None,
        };
        // Lines of one array differ in how much their code shows of it.
        let family = |conflict: &Self| match conflict.relation {
            Relation::Fields(_) => 0,
            Relation::Variables => 1,
            Relation::Count(_) => 2,
            Relation::Elements(_) | Relation::Slots(_) | Relation::Allocations(_) => 3,
        };
        let subjects = subject(self).zip(subject(other));
        family(self) == family(other) && subjects.is_none_or(|(own, its)| own == its)
    }
}

/// Returns the sentences that follow the advice itself, on its spacing and on special fields.
pub fn remarks(facts: &Facts, dialect: Dialect) -> impl Iterator<Item = String> {
    let straddler = facts.worst().parts.iter().find(|part| part.straddles()).map(|part| {
        format!("align {part} to its size: it lies across two cache lines, and so shares both.")
    });
    let written = facts.worst().parts.iter().filter(|part| part.is_written());
    let mut types =
        written.flat_map(LinePart::paths).filter_map(|path| path.declared_type.as_ref());
    let container =
        types.find_map(|name| CONTAINERS.iter().find(|(start, _)| name.starts_with(start)));
    let header = container.map(|(_, name)| {
        format!(
            "these bytes are the header of a `{name}`, which changes whenever its length does, \
             and not its contents. A thread can also work on a local one, and move it back when \
             it is done."
        )
    });
    // A JVM chooses its own padding.
    let pair = (dialect.spacing != facts.size && !dialect.is(Language::Java)).then(|| {
        format!("{} bytes is two cache lines, which many CPUs fetch as a pair.", dialect.spacing)
    });
    pair.into_iter().chain(straddler).chain(header)
}

fn variable_name<'a>(part: &LinePart<'a>) -> Option<&'a str> {
    match &part.holders().first()?.shape {
        ContainerKind::Variable { declaration, .. } => Some(&declaration.name),
        _ => None,
    }
}

/// Names the array that a part is in, as well as it is known.
pub fn array_name(facts: &Facts, elements: Elements, part: &LinePart) -> String {
    let by_path = part.paths().iter().find_map(|path| {
        let index = path.steps.iter().position(|step| matches!(step, FieldStep::Index(_)))?;
        FieldName::of([FieldPath::new(path.object.clone(), path.steps[..index].to_vec())])
    });
    let declared = elements.declaration(part.line).filter(|(it, _)| !is_in_tuple(it));
    let is_bare = matches!(elements.unit, Unit::Record(_)) && elements.holders.is_empty();
    match (declared, by_path, part.line.object()) {
        (Some((declaration, _)), ..) => format!("`{}`", declaration.name),
        (_, Some(path), _) if facts.dialect.is(Language::Java) => format!("an array of `{path}`"),
        (_, Some(path), _) if !is_bare => format!("`{path}`"),
        (.., Some(object)) if part.line.storage == Storage::Global => format!("`{object}`"),
        (.., Some(object)) => format!("the array of `{object}`"),
        (.., None) => "an array".into(),
    }
}

/// Lists names in prose, such as "`a`, `b` and `c`".
fn list<T: std::fmt::Display>(names: impl IntoIterator<Item = T>) -> String {
    prose_list(names.into_iter().map(|name| format!("`{name}`"))).unwrap_or_default()
}
