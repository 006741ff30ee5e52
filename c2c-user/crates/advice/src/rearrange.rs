//! The cure for false sharing: a layout that parts every clash.

use c2c_model::{ContainerKind, Language, Record, sentence};

use super::cause::{Cause, Clash, Elements, Unit, clashes};
use super::dialect::Dialect;
use super::parts::{Part, holders, record};
use super::plan::Plan;
use super::sentences::{name, remarks};
use super::{Case, drafts, loops};
use c2c_report::{Cure, Edit, Remedy};

const MAX_SENTENCES: usize = 4;

/// Any one of them will do. The best comes first.
pub fn cures(case: &Case) -> Vec<Cure> {
    let clashes = clashes(case);
    // Where threads share the rows of an array, it is within a row that they have to be parted.
    let depth = |clash: &&Clash| match clash.cause {
        Cause::Elements(elements) => elements.holders.len(),
        _ => 0,
    };
    let is_rows =
        |it: &Clash| matches!(it.cause, Cause::Elements(Elements { unit: Unit::Row, .. }));
    let innermost = clashes.iter().rev().max_by_key(depth);
    let main =
        clashes.first().and_then(|first| if is_rows(first) { innermost } else { Some(first) });
    let (mut cures, pads_too) = main.map_or((Vec::new(), true), |it| loops::cures(case, it));
    if pads_too {
        cures.push(Layout::of(case, &clashes));
    }
    cures
}

pub struct Layout<'a> {
    pub case: &'a Case<'a>,
    pub dialect: Dialect,
    pub plans: Vec<Plan<'a>>,
    /// Of the declarations that are no struct's.
    edits: Vec<Edit>,
}

impl<'a> Layout<'a> {
    fn of(case: &'a Case<'a>, clashes: &[Clash<'a>]) -> Cure {
        // Elements of whole lines need only an alignment, and then no byte is added.
        let is_shifted = |clash: &Clash| matches!(clash.cause, Cause::Elements(it) if it.shift(case.size).is_some());
        let dialect = match !clashes.is_empty() && clashes.iter().all(is_shifted) {
            true => case.dialect.spaced(case.size),
            false => case.dialect,
        };
        let mut layout = Self { case, dialect, plans: Vec::new(), edits: Vec::new() };
        clashes.iter().for_each(|clash| layout.part(clash));
        let probe = layout.probe();
        let arrangements: Vec<_> =
            layout.plans.iter().map(|plan| plan.arrange(case, dialect.spacing.bytes())).collect();

        let mut steps: Vec<(Remedy, String)> = Vec::new();
        for (index, clash) in clashes.iter().enumerate() {
            if !clashes[..index].iter().any(|earlier| earlier.is_like(clash))
                && steps.len() < MAX_SENTENCES
            {
                steps.push(layout.words(clash, clashes, &arrangements));
            }
        }
        steps.extend(probe.map(|text| (Remedy::PadStart, text)));
        let remedy = steps.first().map_or(Remedy::SeparateFields, |(remedy, _)| *remedy);
        let mut texts: Vec<_> = steps.into_iter().map(|(_, text)| text).collect();
        let anyhow = || {
            format!("keep the bytes that different threads use {} bytes apart.", dialect.spacing)
        };
        texts.extend(texts.is_empty().then(anyhow));
        texts.extend(remarks(case, dialect));
        texts.iter_mut().skip(1).for_each(|text| *text = sentence(text));

        let structs = layout.plans.iter().zip(&arrangements);
        let mut edits =
            Vec::from_iter(structs.map(|(it, new)| drafts::of_struct(it, new, &layout)));
        edits.append(&mut layout.edits);
        // A JVM's objects differ from line to line in which of their fields are known.
        edits.dedup_by(|a, b| (&a.name, &a.declared) == (&b.name, &b.declared));
        Cure { edits, ..Cure::new(remedy, texts.join(" ")) }
    }

    fn part(&mut self, clash: &Clash<'a>) {
        match clash.cause {
            Cause::Fields(Some((record, members))) => self.plan(record).part(members),
            Cause::Fields(None) => {}
            Cause::Variables => {
                [clash.written, clash.other].into_iter().for_each(|it| _ = self.isolate(it))
            }
            Cause::Elements(elements @ Elements { unit: Unit::Closed(_), .. }) => {
                self.wrap_elements(elements, clash.written);
            }
            Cause::Elements(Elements { unit, .. }) | Cause::Slots(unit) | Cause::Count(unit) => {
                self.align(unit)
            }
            Cause::Allocations(units) => units.into_iter().for_each(|unit| self.align(unit)),
        }
    }

    fn plan(&mut self, record: &'a Record) -> &mut Plan<'a> {
        let index = self.plans.iter().position(|plan| plan.record == record).unwrap_or_else(|| {
            self.plans.push(Plan::new(record, self.case));
            self.plans.len() - 1
        });
        &mut self.plans[index]
    }

    fn align(&mut self, unit: Unit<'a>) {
        if let Unit::Record(record) = unit {
            self.plan(record).stands_alone = true;
        }
    }

    fn isolate(&mut self, part: &Part) -> Option<()> {
        let (dialect, line, holder) =
            (self.dialect, self.dialect.spacing.bytes(), part.holders().first()?);
        let ContainerKind::Variable { declaration, bytes, .. } = &holder.shape else { return None };
        let (preamble, after) = match dialect.language? {
            Language::C | Language::Cpp => {
                let row =
                    drafts::aligned(dialect.aligned(&dialect.variable(declaration), line), line);
                (None, c2c_report::Row { bytes: Some(*bytes), ..row })
            }
            _ => {
                let (ty, bytes) = dialect.wrapped(&declaration.ty, *bytes)?;
                let wrapped = c2c_model::Declaration { ty: ty.into(), ..declaration.clone() };
                (dialect.wrapper(), drafts::retyped(dialect.variable(&wrapped), bytes))
            }
        };
        let parts: Vec<_> =
            self.case.parts().filter(|it| it.holders().first() == Some(holder)).collect();
        let before = (dialect.variable(declaration), *bytes);
        self.add(drafts::of_declaration(declaration, before, preamble, after, &parts));
        Some(())
    }

    fn wrap_elements(&mut self, elements: Elements, part: &Part) -> Option<()> {
        let (dialect, array) = (self.dialect, *elements.dimensions().last()?);
        let (declaration, bytes) = elements.declaration(part.line)?;
        let (wrapped, each) = dialect.wrapped(&array.element, array.element_bytes)?;
        let (head, tail) = declaration.ty.split_once(&*array.element)?;
        let ty = format!("{head}{wrapped}{tail}").into();
        let spell = |it: &_| elements.spell(it, dialect);
        let total = bytes.checked_div(array.element_bytes)?.checked_mul(each)?;
        let after =
            drafts::retyped(spell(&c2c_model::Declaration { ty, ..declaration.clone() }), total);
        let before = (spell(declaration), bytes);
        self.add(drafts::of_declaration(declaration, before, dialect.wrapper(), after, &[]));
        Some(())
    }

    fn add(&mut self, edit: Edit) {
        if self.edits.iter().all(|it| (&it.name, &it.declared) != (&edit.name, &edit.declared)) {
            self.edits.push(edit);
        }
    }

    /// A check for a null pointer loads the start of a struct.
    fn probe(&mut self) -> Option<String> {
        let (line, size) = (self.case.worst().line, self.dialect.spacing);
        let access = line.accesses.iter().find(|access| access.value_unused)?;
        let starts_there =
            holders(line, access.offset).iter().filter(|it| it.start == Some(access.offset.into()));
        let checked =
            starts_there.filter_map(|holder| record(line, holder)).map(|(it, _)| it).next();
        checked.into_iter().for_each(|record| self.plan(record).pads_start = true);
        Some(format!(
            "{} loads this line only to check a pointer, and never uses the value. Put {size} \
             bytes of padding at the start of {}.",
            access.symbol.as_ref().map_or("some code".into(), |symbol| format!("`{symbol}`")),
            checked.map_or("the struct that the pointer leads to".into(), name)
        ))
    }
}
