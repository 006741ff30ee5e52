//! Where a function keeps its variables, instruction by instruction.

use std::ops::Range;

use gimli::{AttributeValue, Expression, Operation};

use crate::reader::{SectionReader, linked};
use crate::types::Type;
use crate::units::Die;

const MAX_ENTRIES: usize = 200_000;

/// One stretch of code in which a variable, or a piece of one, stays in one place.
pub struct Variable {
    /// Unset in a library's inlined function, whose names would mean nothing to the user.
    pub name: Option<&'static str>,
    pub ty: Type,
    pub code: Range<u64>,
    pub location: VarLocation,
    /// The variable's bytes that are there.
    pub bytes: Range<i64>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum LocationBase {
    /// By DWARF's numbers.
    Register(u16),
    /// The stack pointer before the call to this function.
    Frame,
}

#[derive(Clone, Copy)]
pub enum VarLocation {
    /// Its value is the register's, plus this.
    Value(u16, i64),
    /// Its value is what the register held on entry to the function, plus this.
    EntryValue(u16, i64),
    /// It is in memory at this offset.
    Memory(LocationBase, i64),
    /// It is in memory, at the second offset from the address that is stored at the first.
    Indirect(LocationBase, i64, i64),
    /// As `Indirect`, but what lies there is its address: a closure has captured it by reference.
    Captured(LocationBase, i64, i64),
}

impl Die {
    /// A function's variables, with those of its blocks and of the functions inlined into it.
    pub fn variables(self) -> Vec<Variable> {
        let frame = self.frame_base();
        let mut variables = Vec::new();
        let Ok(mut entries) = self.unit.parsed.entries_at_offset(self.offset) else {
            return variables;
        };
        // For each depth, the scope's code and whether it is the user's.
        let mut scopes: Vec<(Vec<Range<u64>>, bool)> = Vec::new();
        for visited in 0..MAX_ENTRIES {
            let Ok(Some(entry)) = entries.next_dfs() else { break };
            let Some(depth) =
                usize::try_from(entry.depth()).ok().filter(|&depth| depth > 0 || visited == 0)
            else {
                break;
            };
            scopes.truncate(depth);
            let die = Self::new(self.unit, entry.offset());
            let (code, users) =
                scopes.last().map_or((&[][..], false), |(code, users)| (code, *users));
            let scope = match entry.tag() {
                gimli::DW_TAG_subprogram | gimli::DW_TAG_inlined_subroutine => {
                    (die.ranges(), !die.is_library())
                }
                gimli::DW_TAG_lexical_block => (die.ranges(), users),
                gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter => {
                    die.locate(code, frame, users, &mut variables);
                    continue;
                }
                _ => (Vec::new(), false),
            };
            scopes.push(scope);
        }
        variables
    }

    /// The atomic that a Rust closure has captured, if it has captured nothing else. An optimised
    /// closure lists what it has captured, but not where.
    pub fn captured_atomic(self) -> Option<(&'static str, Type)> {
        self.name().filter(|name| name.starts_with("{closure#"))?;
        let mut own = self.origins().last()?.children();
        own.retain(|child| child.tag() == Some(gimli::DW_TAG_variable));
        let [only] = own[..] else { return None };
        let holds_no_pointer =
            |ty: &Type| ty.is_named("Atomic") && !ty.is_named("AtomicPtr") && !ty.is_users();
        only.name().zip(only.ty().filter(holds_no_pointer))
    }

    fn frame_base(self) -> Option<(LocationBase, i64)> {
        let expression = self.attribute(gimli::DW_AT_frame_base)?.exprloc_value()?;
        match self.operations(expression)?[..] {
            [Operation::CallFrameCFA] => Some((LocationBase::Frame, 0)),
            [Operation::Register { register }] => Some((LocationBase::Register(register.0), 0)),
            [Operation::RegisterOffset { register, offset, .. }] => {
                Some((LocationBase::Register(register.0), offset))
            }
            _ => None,
        }
    }

    fn locate(
        self,
        scope: &[Range<u64>],
        frame: Option<(LocationBase, i64)>,
        users: bool,
        into: &mut Vec<Variable>,
    ) -> Option<()> {
        let places: Vec<_> = match self.attribute(gimli::DW_AT_location)? {
            AttributeValue::Exprloc(expression) => {
                scope.iter().map(|code| (code.clone(), expression)).collect()
            }
            list => {
                let entries = self.unit.reader().attr_locations(list).ok()??.map_while(Result::ok);
                entries.filter_map(|entry| Some((linked(entry.range)?, entry.data))).collect()
            }
        };
        let (ty, name) = (self.ty()?, self.name().filter(|_| users));
        for (code, expression) in places.into_iter().take(MAX_ENTRIES.saturating_sub(into.len())) {
            let mut start = 0_i64;
            let operations = self.operations(expression).unwrap_or_default();
            for piece in
                operations.split_inclusive(|operation| matches!(operation, Operation::Piece { .. }))
            {
                let (piece, end) = match piece {
                    [rest @ .., Operation::Piece { size_in_bits, bit_offset: None }] => {
                        (rest, start.saturating_add((size_in_bits / 8).cast_signed()))
                    }
                    [.., Operation::Piece { .. }] => break,
                    whole => (whole, i64::MAX),
                };
                into.extend(self.location(piece, frame).map(|location| Variable {
                    name,
                    ty,
                    code: code.clone(),
                    location,
                    bytes: start..end,
                }));
                start = end;
            }
        }
        Some(())
    }

    fn location(
        self,
        operations: &[Operation<SectionReader>],
        frame: Option<(LocationBase, i64)>,
    ) -> Option<VarLocation> {
        let (first, rest) = operations.split_first()?;
        let (holder, offset) = match *first {
            Operation::Register { register } if rest.is_empty() => {
                return Some(VarLocation::Value(register.0, 0));
            }
            Operation::RegisterOffset { register, offset, .. } => {
                (LocationBase::Register(register.0), offset)
            }
            Operation::FrameOffset { offset } => (frame?.0, frame?.1.checked_add(offset)?),
            Operation::CallFrameCFA => (LocationBase::Frame, 0),
            Operation::EntryValue { expression } => {
                let [Operation::Register { register }] =
                    self.operations(Expression(expression))?[..]
                else {
                    return None;
                };
                let (offset, [Operation::StackValue]) = added(0, rest) else { return None };
                return Some(VarLocation::EntryValue(register.0, offset));
            }
            _ => return None,
        };
        match (holder, added(offset, rest)) {
            (_, (offset, [] | [Operation::Deref { size: 8, .. }, Operation::StackValue])) => {
                Some(VarLocation::Memory(holder, offset))
            }
            (LocationBase::Register(register), (offset, [Operation::StackValue])) => {
                Some(VarLocation::Value(register, offset))
            }
            (_, (offset, [Operation::Deref { size: 8, .. }, rest @ ..])) => match added(0, rest) {
                (inner, []) => Some(VarLocation::Indirect(holder, offset, inner)),
                (inner, [Operation::Deref { size: 8, .. }]) => {
                    Some(VarLocation::Captured(holder, offset, inner))
                }
                _ => None,
            },
            _ => None,
        }
    }

    fn operations(
        self,
        expression: Expression<SectionReader>,
    ) -> Option<Vec<Operation<SectionReader>>> {
        let mut operations = expression.operations(self.unit.parsed.encoding());
        std::iter::from_fn(|| operations.next().transpose()).collect::<Result<_, _>>().ok()
    }
}

/// Folds the additions and subtractions of constants at the start of an expression.
fn added(
    mut sum: i64,
    mut operations: &[Operation<SectionReader>],
) -> (i64, &[Operation<SectionReader>]) {
    loop {
        (sum, operations) = match operations {
            [Operation::PlusConstant { value }, rest @ ..] => {
                (sum.wrapping_add_unsigned(*value), rest)
            }
            [Operation::UnsignedConstant { value }, Operation::Minus, rest @ ..] => {
                (sum.wrapping_sub_unsigned(*value), rest)
            }
            _ => return (sum, operations),
        };
    }
}
