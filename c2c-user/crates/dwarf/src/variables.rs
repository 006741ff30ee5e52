//! Finds where a function keeps its variables at each of its instructions.

use std::ops::Range;

use gimli::{AttributeValue, Expression, Operation};

use crate::layout::Bytes;
use crate::reader::{SectionReader, linked};
use crate::types::Type;
use crate::units::Die;

const MAX_ENTRIES: usize = 200_000;

type DwarfOp = Operation<SectionReader>;
/// The base and the offset that a function's frame offsets count from, if they are known.
type CallFrame = Option<(LocationBase, i64)>;

/// One stretch of code in which a variable, or a piece of one, stays in one place.
pub struct Variable {
    /// This is `None` in a library's inlined function, whose names would mean nothing to the user.
    pub name: Option<&'static str>,
    pub ty: Type,
    pub code: Range<u64>,
    pub location: VarLocation,
    /// The bytes of the variable that are at this location.
    pub bytes: Bytes,
}

/// The address that a variable's offset in memory counts from.
#[derive(Clone, Copy, PartialEq)]
pub enum LocationBase {
    /// The value of a register, by its DWARF number.
    Register(u16),
    /// The stack pointer before the call to this function.
    Frame,
}

/// Where a variable is kept. Registers have their DWARF numbers.
#[derive(Clone, Copy)]
pub enum VarLocation {
    /// Its value is a register's, plus an offset.
    Value(u16, i64),
    /// Its value is what a register held on entry to the function, plus an offset.
    EntryValue(u16, i64),
    /// It is in memory, at an offset from a base.
    Memory(LocationBase, i64),
    /// It is in memory, at the second offset from the address that is stored at the first.
    Indirect(LocationBase, i64, i64),
    /// This is like `Indirect`, but what lies there is the variable's address, because a closure
    /// has captured it by reference.
    Captured(LocationBase, i64, i64),
}

impl Die {
    /// Returns a function's variables, with those of its blocks and of the functions inlined into
    /// it.
    pub fn variables(self) -> Vec<Variable> {
        let (frame, mut variables) = (self.frame_base(), Vec::new());
        let Ok(mut entries) = self.unit.parsed.entries_at_offset(self.offset) else {
            return variables;
        };
        // For each depth, this has the scope's code and whether the scope is the user's.
        let mut scopes: Vec<(Vec<Range<u64>>, bool)> = Vec::new();
        for visited in 0..MAX_ENTRIES {
            let Ok(Some(entry)) = entries.next_dfs() else { break };
            let depth = usize::try_from(entry.depth()).ok().filter(|&it| it > 0 || visited == 0);
            let Some(depth) = depth else { break };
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
                    let room = MAX_ENTRIES - variables.len();
                    variables
                        .extend(die.locate(code, frame, users).into_iter().flatten().take(room));
                    continue;
                }
                _ => (Vec::new(), false),
            };
            scopes.push(scope);
        }
        variables
    }

    /// Returns the atomic that a Rust closure has captured, if it has captured nothing else. An
    /// optimised closure lists what it has captured, but not where that is.
    pub fn captured_atomic(self) -> Option<(&'static str, Type)> {
        self.name().filter(|name| name.starts_with("{closure#"))?;
        let mut own = self.origins().last()?.children();
        own.retain(|child| child.tag() == Some(gimli::DW_TAG_variable));
        let [only] = own[..] else { return None };
        let holds_no_pointer =
            |ty: &Type| ty.is_named("Atomic") && !ty.is_named("AtomicPtr") && !ty.is_users();
        only.name().zip(only.ty().filter(holds_no_pointer))
    }

    fn frame_base(self) -> CallFrame {
        let expression = self.attribute(gimli::DW_AT_frame_base)?.exprloc_value()?;
        match self.operations(expression)[..] {
            [Operation::CallFrameCFA] => Some((LocationBase::Frame, 0)),
            [Operation::Register { register }] => Some((LocationBase::Register(register.0), 0)),
            [Operation::RegisterOffset { register, offset, .. }] => {
                Some((LocationBase::Register(register.0), offset))
            }
            _ => None,
        }
    }

    /// Returns everywhere that a variable is kept. `scope` is the code in which it exists.
    fn locate(
        self,
        scope: &[Range<u64>],
        frame: CallFrame,
        is_users: bool,
    ) -> Option<impl Iterator<Item = Variable>> {
        let (places, ty, name) =
            (self.places(scope)?, self.ty()?, self.name().filter(|_| is_users));
        Some(places.into_iter().take(MAX_ENTRIES).flat_map(move |(code, expression)| {
            let pieces = self.pieces(expression, frame).into_iter();
            pieces.map(move |(location, bytes)| Variable {
                name,
                ty,
                code: code.clone(),
                location,
                bytes,
            })
        }))
    }

    /// Returns each stretch of code in which a variable has one location, with its expression.
    fn places(self, scope: &[Range<u64>]) -> Option<Vec<(Range<u64>, Expression<SectionReader>)>> {
        Some(match self.attribute(gimli::DW_AT_location)? {
            AttributeValue::Exprloc(it) => scope.iter().map(|code| (code.clone(), it)).collect(),
            list => {
                let entries = self.unit.reader().attr_locations(list).ok()??.map_while(Result::ok);
                entries.filter_map(|entry| Some((linked(entry.range)?, entry.data))).collect()
            }
        })
    }

    /// Returns where each piece of a variable is, and which of the variable's bytes it has.
    fn pieces(self, of: Expression<SectionReader>, frame: CallFrame) -> Vec<(VarLocation, Bytes)> {
        let (operations, mut pieces, mut start) = (self.operations(of), Vec::new(), 0_i64);
        for piece in operations.split_inclusive(|it| matches!(it, Operation::Piece { .. })) {
            let (piece, end) = match piece {
                [rest @ .., Operation::Piece { size_in_bits, bit_offset: None }] => {
                    (rest, start.saturating_add((size_in_bits / 8).cast_signed()))
                }
                [.., Operation::Piece { .. }] => break,
                whole => (whole, i64::MAX),
            };
            pieces.extend(self.location(piece, frame).map(|location| (location, start..end)));
            start = end;
        }
        pieces
    }

    fn location(self, operations: &[DwarfOp], frame: CallFrame) -> Option<VarLocation> {
        let (first, rest) = operations.split_first()?;
        let (base, offset) = match *first {
            Operation::Register { register } if rest.is_empty() => {
                return Some(VarLocation::Value(register.0, 0));
            }
            Operation::RegisterOffset { register, offset, .. } => {
                (LocationBase::Register(register.0), offset)
            }
            Operation::FrameOffset { offset } => (frame?.0, frame?.1.checked_add(offset)?),
            Operation::CallFrameCFA => (LocationBase::Frame, 0),
            Operation::EntryValue { expression } => {
                let inner = self.operations(Expression(expression));
                let [Operation::Register { register }] = inner[..] else { return None };
                let (offset, [Operation::StackValue]) = added(0, rest) else { return None };
                return Some(VarLocation::EntryValue(register.0, offset));
            }
            _ => return None,
        };
        match (base, added(offset, rest)) {
            (_, (offset, [] | [Operation::Deref { size: 8, .. }, Operation::StackValue])) => {
                Some(VarLocation::Memory(base, offset))
            }
            (LocationBase::Register(register), (offset, [Operation::StackValue])) => {
                Some(VarLocation::Value(register, offset))
            }
            (_, (offset, [Operation::Deref { size: 8, .. }, rest @ ..])) => match added(0, rest) {
                (inner, []) => Some(VarLocation::Indirect(base, offset, inner)),
                (inner, [Operation::Deref { size: 8, .. }]) => {
                    Some(VarLocation::Captured(base, offset, inner))
                }
                _ => None,
            },
            _ => None,
        }
    }

    /// Decodes an expression. A damaged one has no operations.
    fn operations(self, expression: Expression<SectionReader>) -> Vec<DwarfOp> {
        let mut operations = expression.operations(self.unit.parsed.encoding());
        let all: Result<_, _> = std::iter::from_fn(|| operations.next().transpose()).collect();
        all.unwrap_or_default()
    }
}

/// Folds the additions and subtractions of constants at the start of an expression.
fn added(mut sum: i64, mut operations: &[DwarfOp]) -> (i64, &[DwarfOp]) {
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
