//! Collects the changes to structs, arrays and variables that a padding cure is made of.

use c2c_model::{ContainerKind, Declaration, Language, Record};
use c2c_report::{DraftRow, Edit};

use super::conflict::{Conflict, Elements, Relation, Unit};
use super::dialect::Dialect;
use super::drafts;
use super::facts::Facts;
use super::parts::{LinePart, holders, record};
use super::plan::StructPlan;

/// The changes to declarations that separate a finding's conflicts.
pub struct Relayout<'a> {
    pub facts: &'a Facts<'a>,
    pub dialect: Dialect,
    pub plans: Vec<StructPlan<'a>>,
    /// These edit the declarations that are not structs.
    pub edits: Vec<Edit>,
}

impl<'a> Relayout<'a> {
    /// Adds the change that ends one conflict.
    pub fn separate(&mut self, conflict: &Conflict<'a>) {
        match conflict.relation {
            Relation::Fields(Some((record, members))) => self.plan(record).separate(members),
            Relation::Fields(None) => {}
            Relation::Variables => {
                _ = [conflict.written, conflict.other].map(|it| self.isolate(it))
            }
            Relation::Elements(elements @ Elements { unit: Unit::Opaque(_), .. }) => {
                self.wrap_elements(elements, conflict.written);
            }
            Relation::Elements(Elements { unit, .. })
            | Relation::Slots(unit)
            | Relation::Count(unit) => self.align(unit),
            Relation::Allocations(units) => units.into_iter().for_each(|unit| self.align(unit)),
        }
    }

    fn plan(&mut self, record: &'a Record) -> &mut StructPlan<'a> {
        let index = self.plans.iter().position(|plan| plan.record == record).unwrap_or_else(|| {
            self.plans.push(StructPlan::new(record, self.facts));
            self.plans.len() - 1
        });
        &mut self.plans[index]
    }

    fn align(&mut self, unit: Unit<'a>) {
        if let Unit::Record(record) = unit {
            self.plan(record).stands_alone = true;
        }
    }

    /// Gives a global variable cache lines of its own, if its declaration is known.
    fn isolate(&mut self, part: &LinePart) -> Option<()> {
        let (dialect, holder) = (self.dialect, part.holders().first()?);
        let ContainerKind::Variable { declaration, bytes, .. } = &holder.shape else { return None };
        let (spacing, present) = (dialect.spacing.bytes(), dialect.variable(declaration));
        let (preamble, after) = match dialect.language? {
            Language::C | Language::Cpp => {
                let row = drafts::aligned(dialect.aligned(&present, spacing), spacing);
                (None, DraftRow { bytes: Some(*bytes), ..row })
            }
            _ => {
                let (ty, bytes) = dialect.wrapped(&declaration.ty, *bytes)?;
                let wrapped = Declaration { ty: ty.into(), ..declaration.clone() };
                (dialect.wrapper(), drafts::retyped(dialect.variable(&wrapped), bytes))
            }
        };
        let parts: Vec<_> =
            self.facts.parts().filter(|it| it.holders().first() == Some(holder)).collect();
        self.add(drafts::of_declaration(declaration, (present, *bytes), preamble, after, &parts));
        Some(())
    }

    fn wrap_elements(&mut self, elements: Elements, part: &LinePart) -> Option<()> {
        let (dialect, array) = (self.dialect, *elements.dimensions().last()?);
        let (declaration, bytes) = elements.declaration(part.line)?;
        let (wrapped, each) = dialect.wrapped(&array.element, array.element_bytes)?;
        let (head, tail) = declaration.ty.split_once(&*array.element)?;
        let ty = format!("{head}{wrapped}{tail}").into();
        let spell = |it: &_| elements.spell(it, dialect);
        let total = bytes.checked_div(array.element_bytes)?.checked_mul(each)?;
        let after = drafts::retyped(spell(&Declaration { ty, ..declaration.clone() }), total);
        let before = (spell(declaration), bytes);
        self.add(drafts::of_declaration(declaration, before, dialect.wrapper(), after, &[]));
        Some(())
    }

    fn add(&mut self, edit: Edit) {
        if self.edits.iter().all(|it| (&it.name, &it.declared) != (&edit.name, &edit.declared)) {
            self.edits.push(edit);
        }
    }

    /// Pads the start of a struct that a check for a null pointer loads, and says so in words.
    pub fn pad_checked_start(&mut self) -> Option<String> {
        let (line, size) = (self.facts.worst().line, self.dialect.spacing);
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

/// Names a struct in a sentence.
pub fn name(record: &Record) -> String {
    if record.name.is_empty() { "the struct".into() } else { format!("`{}`", record.name) }
}
