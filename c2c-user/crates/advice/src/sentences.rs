//! A new layout, in words.

use c2c_model::{ContainerKind, FieldName, FieldPath, FieldStep, Language, Record};

use super::cause::{Cause, Clash, Elements, Unit};
use super::dialect::{Dialect, is_in_tuple};
use super::parts::Part;
use super::plan::{Arrangement, Place, Plan};
use super::rearrange::Layout;
use super::{Case, list};
use c2c_report::{Remedy, Storage};

/// That is spelled out in a sentence.
const LONGEST_TYPE: usize = 40;
const CONTAINERS: [(&str, &str); 2] = [("vector<", "std::vector"), ("Vec<", "Vec")];

impl Layout<'_> {
    pub fn words(
        &self,
        clash: &Clash,
        all: &[Clash],
        arrangements: &[Arrangement],
    ) -> (Remedy, String) {
        let (Clash { written, other, .. }, size) = (clash, self.dialect.spacing);
        let object = written.line.object().map(|object| format!("`{object}`"));
        match clash.cause {
            Cause::Fields(known) => {
                let index =
                    known.and_then(|(of, _)| self.plans.iter().position(|it| it.record == of));
                let planned = index.map(|index| (&self.plans[index], &arrangements[index]));
                (Remedy::SeparateFields, self.fields(clash, planned))
            }
            Cause::Elements(elements) => self.elements(elements, written),
            Cause::Slots(Unit::Unknown) if object.is_none() => {
                let how = self.how(Unit::Unknown);
                (
                    Remedy::PadElements,
                    format!(
                        "each thread uses its own slot, next to another's. If those are fields, \
                         put {size} bytes between them. Otherwise pad each array element, or \
                         align each allocation, to {size} bytes: {how}."
                    ),
                )
            }
            Cause::Slots(unit) => {
                let how = self.how(unit);
                (
                    Remedy::PadElements,
                    format!(
                        "each thread uses its own slot, next to another's. Pad each array \
                         element, or align each allocation, to {size} bytes: {how}."
                    ),
                )
            }
            Cause::Allocations(units) => {
                let mut hows = units.map(|unit| self.how(unit)).to_vec();
                hows.dedup();
                let (of, how) = (object.unwrap_or("small objects".into()), hows.join("; and "));
                (
                    Remedy::AlignAllocations,
                    format!(
                        "separate allocations of {of} landed in one cache line. Align each \
                         allocation to {size} bytes: {how}."
                    ),
                )
            }
            Cause::Variables => {
                let is_variable = |it: &&Clash| matches!(it.cause, Cause::Variables);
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
                (
                    Remedy::SeparateVariables,
                    format!(
                        "the linker placed {names}, which are separate variables, side by side. \
                         Give each its own cache line: {how}."
                    ),
                )
            }
            Cause::Count(unit) => {
                let held = if written.counts_references() { other } else { written };
                let value = match (unit, held.paths().first()) {
                    (Unit::Record(record), _) => name(record),
                    (_, Some(path)) => format!("`{}`", path.object),
                    (_, None) => "the value".into(),
                };
                let how = self.how(unit);
                (
                    Remedy::AlignAllocations,
                    format!(
                        "the reference count, which each copy of the pointer writes, is beside \
                         the value. Align {value} to {size} bytes, which leaves the count a line \
                         of its own: {how}."
                    ),
                )
            }
        }
    }

    fn fields(&self, clash: &Clash, planned: Option<(&Plan, &Arrangement)>) -> String {
        let (Clash { written, other, .. }, dialect) = (clash, self.dialect);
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
            let numbered =
                groups.iter().zip(1..).map(|(group, number)| format!("({number}) {group}"));
            format!(
                "keep these groups of fields on separate cache lines: {}",
                Vec::from_iter(numbered).join("; ")
            )
        };
        let Some((plan, Arrangement { groups, places, .. })) = planned else {
            let groups = self.case.finding.layout.iter().flatten().map(list).collect::<Vec<_>>();
            return match groups.len() > 2 {
                true => format!(
                    "{}. To do that, {}.",
                    whole(groups),
                    dialect.start_lines_at("the first of each group")
                ),
                false => format!("{pair}: {}.", dialect.start_lines_at(&second)),
            };
        };
        let member = |index: &usize| &plan.record.members[*index].declaration.name;
        let starts = places.iter().filter(|place| match dialect.is(Language::Java) {
            true => plan.is_written(place.member),
            false => place.lead.is_some(),
        });
        let how = match list(starts.map(|place| member(&place.member))) {
            none if none.is_empty() => dialect.align_struct(&name(plan.record)),
            starts => dialect.start_lines_at(&starts),
        };
        let moved = list(places.iter().filter(|it| it.is_moved).map(|it| member(&it.member)));
        let how = match moved.is_empty() {
            true => how,
            false => format!(
                "move {moved} up to the rest of the group, minding any initializer that goes by \
                 position, and {how}"
            ),
        };
        let is_bystander =
            |place: &&Place| place.lead.is_some() && plan.parts_in(place.member).next().is_none();
        let how = match list(places.iter().filter(is_bystander).map(|it| member(&it.member))) {
            none if none.is_empty() || plan.pads_start => how,
            others => format!(
                "{how}. The change to {others} only keeps it out of the new lines, as it is out \
                 of the old one"
            ),
        };
        match groups.concat().len() > 2 {
            true => {
                let groups = groups.iter().map(|group| list(group.iter().map(member))).collect();
                format!("in {}, {}. To do that, {how}.", name(plan.record), whole(groups))
            }
            false => format!("{pair}: {how}."),
        }
    }

    fn elements(&self, elements: Elements, part: &Part) -> (Remedy, String) {
        let (size, array) = (self.dialect.spacing, array_name(self.case, elements, part));
        if let Some((bytes, shift)) = elements.bytes.zip(elements.shift(self.case.size)) {
            let how = match elements.unit {
                Unit::Record(_) if self.dialect.can_align() => self.how(elements.unit),
                _ if !self.dialect.can_align() => {
                    format!("this language cannot, so {}", self.how(elements.unit))
                }
                _ => format!(
                    "declare it {}, or allocate it with that alignment",
                    self.dialect.alignment(size.bytes())
                ),
            };
            return (
                Remedy::AlignArray,
                format!(
                    "each element of {array} is {bytes} bytes, a whole number of cache lines, but \
                     starts {shift} bytes into one. So one element's end shares a line with the \
                     next one's start. Its fields need no change. Align the array to {size} \
                     bytes: {how}."
                ),
            );
        }
        let how = match self.dialect.is(Language::Java) {
            true => format!(
                "an array's elements take no annotation, so make the array longer, and use only \
                 elements that are {size} bytes apart"
            ),
            false => self.how(elements.unit),
        };
        let clash = match elements.bytes.is_some_and(|bytes| bytes > self.case.size.bytes() / 2) {
            true => "one's end shares a cache line with the next one's start",
            false => "several fit in one cache line",
        };
        (
            Remedy::PadElements,
            format!(
                "threads use different elements of {array}, but {clash}. Pad each element to a \
                 multiple of {size} bytes: {how}."
            ),
        )
    }

    fn how(&self, unit: Unit) -> String {
        match unit {
            Unit::Record(record) => self.dialect.align_struct(&name(record)),
            Unit::Closed(ty) => {
                let wrapped = self
                    .dialect
                    .wrapped(ty, 1)
                    .map(|(it, _)| format!(", so that each is a `{it}`"));
                self.dialect.wrap()
                    + &wrapped
                        .filter(|_| !self.dialect.is(Language::C) && ty.len() <= LONGEST_TYPE)
                        .unwrap_or_default()
            }
            Unit::Row | Unit::Unknown => self.dialect.wrap(),
        }
    }
}

impl Clash<'_> {
    /// Whether one sentence speaks of both.
    pub fn is_like(&self, other: &Self) -> bool {
        let subject = |clash: &Self| match clash.cause {
            Cause::Fields(known) => known.map(|(record, _)| record.name.clone()),
            Cause::Elements(Elements { unit: Unit::Record(record), .. }) => {
                Some(record.name.clone())
            }
            _ => None,
        };
        // Lines of one array differ in how much their code shows of it.
        let family = |clash: &Self| match clash.cause {
            Cause::Fields(_) => 0,
            Cause::Variables => 1,
            Cause::Count(_) => 2,
            Cause::Elements(_) | Cause::Slots(_) | Cause::Allocations(_) => 3,
        };
        let subjects = subject(self).zip(subject(other));
        family(self) == family(other) && subjects.is_none_or(|(own, its)| own == its)
    }
}

pub fn remarks(case: &Case, dialect: Dialect) -> impl Iterator<Item = String> {
    let straddler = case.worst().parts.iter().find(|part| part.straddles()).map(|part| {
        format!("align {part} to its size: it lies across two cache lines, and so shares both.")
    });
    let written = case.worst().parts.iter().filter(|part| part.is_written());
    let mut types = written.flat_map(Part::paths).filter_map(|path| path.declared_type.as_ref());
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
    let pair = (dialect.spacing != case.size && !dialect.is(Language::Java)).then(|| {
        format!("{} bytes is two cache lines, which many CPUs fetch as a pair.", dialect.spacing)
    });
    pair.into_iter().chain(straddler).chain(header)
}

pub fn name(record: &Record) -> String {
    if record.name.is_empty() { "the struct".into() } else { format!("`{}`", record.name) }
}

fn variable_name<'a>(part: &Part<'a>) -> Option<&'a str> {
    match &part.holders().first()?.shape {
        ContainerKind::Variable { declaration, .. } => Some(&declaration.name),
        _ => None,
    }
}

pub fn array_name(case: &Case, elements: Elements, part: &Part) -> String {
    let by_path = part.paths().iter().find_map(|path| {
        let index = path.steps.iter().position(|step| matches!(step, FieldStep::Index(_)))?;
        FieldName::of([FieldPath::new(path.object.clone(), path.steps[..index].to_vec())])
    });
    let declared =
        elements.declaration(part.line).filter(|(it, _)| !is_in_tuple(it)).map(|(it, _)| &it.name);
    match (declared, by_path, part.line.object()) {
        (Some(name), ..) => format!("`{name}`"),
        (_, Some(element), _) if case.dialect.is(Language::Java) => {
            format!("an array of `{element}`")
        }
        (_, Some(path), _)
            if !matches!(elements.unit, Unit::Record(_)) || !elements.holders.is_empty() =>
        {
            format!("`{path}`")
        }
        (.., Some(object)) if part.line.storage == Storage::Global => format!("`{object}`"),
        (.., Some(object)) => format!("the array of `{object}`"),
        (.., None) => "an array".into(),
    }
}
