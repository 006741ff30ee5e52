//! Tracks the registers and the stack frame at one instruction.

use std::collections::BTreeMap;

use c2c_dwarf::LocationBase;
use c2c_isa::{Anchor, Conventions, Extension, IrOperand, MemoryOperand, Register};
use c2c_model::Argument;

use super::value::{Base, Edge, Linear, Pointer, Provenance, Symbolic};

const MAX_SLOTS: usize = 512;

/// What is known of each register and each slot of the stack frame, just before an instruction.
#[derive(Clone, PartialEq)]
pub struct MachineState {
    /// The registers are in the order of their DWARF numbers.
    pub registers: Vec<Symbolic>,
    /// The 8-byte values that were stored in the frame.
    slots: BTreeMap<(Base, i64), Symbolic>,
    /// The last store outside the frame, if it was through an argument. An unoptimised constructor
    /// reads back what it has just stored.
    forwarded: Option<(Argument, Symbolic)>,
}

impl MachineState {
    pub fn on_entry(conventions: &Conventions) -> Self {
        let given = |register| Symbolic::from(Provenance::Given(Argument { register, offset: 0 }));
        let registers = (0..conventions.saved_at.len() as u8).map(given).collect();
        let mut state = Self { registers, slots: BTreeMap::new(), forwarded: None };
        let pushed = Linear::exactly(-conventions.return_address_bytes);
        state.set(conventions.stack_pointer, Symbolic::start_of(Base::Frame).moved(pushed));
        state
    }

    pub fn get(&self, register: Register) -> Symbolic {
        self.registers.get(usize::from(register.0)).cloned().unwrap_or(Symbolic::UNKNOWN)
    }

    pub fn set(&mut self, register: Register, value: Symbolic) {
        if let Some(known) = self.numbered(register.0.into()) {
            *known = value;
        }
    }

    /// Returns the value of a register or a constant. Any other operand is unknown.
    pub fn read(&self, operand: IrOperand) -> Symbolic {
        match operand {
            IrOperand::Register { register, bytes } => self.get(register).narrowed(bytes),
            IrOperand::Constant(number) => Symbolic::constant(number),
            IrOperand::Memory | IrOperand::Unknown => Symbolic::UNKNOWN,
        }
    }

    pub fn learn(&mut self, register: u16, pointer: Option<Pointer>) {
        self.numbered(register).into_iter().for_each(|value| value.learn(pointer));
    }

    pub fn numbered(&mut self, number: u16) -> Option<&mut Symbolic> {
        self.registers.get_mut(usize::from(number))
    }

    /// Returns the slot at an offset from a base, if that base points into the frame.
    pub fn slot_from(&self, base: LocationBase, offset: i64) -> Option<(Base, i64)> {
        let (base, start) = match base {
            LocationBase::Frame => (Base::Frame, 0),
            LocationBase::Register(number) => self.registers.get(usize::from(number))?.as_slot()?,
        };
        Some((base, start.checked_add(offset)?))
    }

    /// Returns whether an address is `bytes` past the argument that is saved in a slot of the
    /// frame.
    pub fn is_past(&self, address: &Symbolic, slot: Option<(Base, i64)>, bytes: i64) -> bool {
        let kept = slot.and_then(|slot| self.slots.get(&slot));
        let wanted =
            kept.and_then(|it| it.clone().moved(Linear::exactly(bytes)).provenance.argument());
        wanted.is_some() && wanted == address.provenance.argument()
    }

    pub fn address(&self, memory: &MemoryOperand) -> Symbolic {
        if matches!(memory.anchor, Anchor::Thread | Anchor::Cpu) {
            return Symbolic::UNKNOWN;
        }
        let (base, scale) = (self.read(memory.base), memory.scale);
        let index = match (memory.extension, self.read(memory.index)) {
            (Extension::None, index) => index,
            (Extension::Zero(bits) | Extension::Sign(bits), index) => index.narrowed(bits / 8),
        };
        // `lea rax, [rdx + rdx * 2]` is a multiplication.
        let sum = match memory.base == memory.index {
            true => base.times(scale.wrapping_add(1)),
            false => base.plus(index.times(scale)),
        };
        sum.plus(Symbolic::constant(memory.displacement))
    }

    pub fn load(&self, address: &Symbolic) -> Symbolic {
        let stored = match (address.as_slot(), &self.forwarded) {
            (Some(slot), _) => self.slots.get(&slot),
            (None, Some((at, value))) if address.provenance.argument() == Some(*at) => Some(value),
            (None, _) => None,
        };
        stored.cloned().unwrap_or(Symbolic::UNKNOWN)
    }

    pub fn store(&mut self, address: &Symbolic, bytes: usize, value: Symbolic) {
        let Some((base, start)) = address.as_slot() else {
            self.forwarded = address.provenance.argument().filter(|_| bytes == 8).zip(Some(value));
            return;
        };
        let overwritten =
            (base, start.saturating_sub(7))..(base, start.saturating_add_unsigned(bytes as u64));
        self.slots.extract_if(overwritten, |_, _| true).for_each(drop);
        // A constant in memory is only a variable's first value, since its address may have been
        // passed on.
        let worth_keeping = value.as_number().is_none_or(|number| number.stride > 1)
            || value.provenance.argument().is_some();
        if bytes == 8 && worth_keeping && self.slots.len() < MAX_SLOTS {
            self.slots.insert((base, start), value);
        }
    }

    /// Forgets the last store outside the frame, which a call may have overwritten.
    pub fn forget_stores(&mut self) {
        self.forwarded = None;
    }

    pub fn meet(&self, other: &Self, edge: Edge) -> Self {
        let pairs = self.registers.iter().zip(&other.registers);
        let registers = pairs.map(|(own, its)| own.meet(its, edge)).collect();
        let pairs =
            self.slots.iter().filter_map(|(at, own)| Some((*at, own, other.slots.get(at)?)));
        let slots = pairs.map(|(at, own, its)| (at, own.meet(its, edge))).collect();
        Self { registers, slots, forwarded: None }
    }
}
