//! The registers and the stack frame at one instruction.

use std::collections::BTreeMap;

use iced_x86::{Instruction, Register};

use super::value::{Base, Edge, Linear, Value};
use crate::server::dwarf::Holder;

const MOST_SLOTS: usize = 512;

/// In the order of DWARF's numbers.
const REGISTERS: [Register; 16] = {
    use Register::{R8, R9, R10, R11, R12, R13, R14, R15, RAX, RBP, RBX, RCX, RDI, RDX, RSI, RSP};
    [RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R8, R9, R10, R11, R12, R13, R14, R15]
};

#[derive(Clone, PartialEq)]
pub struct State {
    registers: [Value; 16],
    /// The 8-byte values that were stored in the frame.
    slots: BTreeMap<(Base, i64), Value>,
}

impl State {
    pub fn on_entry() -> Self {
        let mut state = Self { registers: [Value::UNKNOWN; 16], slots: BTreeMap::new() };
        // The return address has been pushed.
        state.set(Register::RSP, Value::start_of(Base::Frame).moved(Linear::exactly(-8)));
        state
    }

    pub fn get(&self, register: Register) -> Value {
        match number(register).and_then(|number| self.registers.get(number)) {
            Some(value) if register.is_gpr64() => value.clone(),
            Some(value) if register.is_gpr32() => {
                Value::number(value.as_number().unwrap_or(Linear::ANY))
            }
            _ => Value::UNKNOWN,
        }
    }

    pub fn set(&mut self, register: Register, value: Value) {
        if let Some(held) = number(register).and_then(|number| self.registers.get_mut(number)) {
            *held = match value.as_number() {
                _ if register.is_gpr64() => value,
                Some(number) if register.is_gpr32() => Value::number(number),
                _ => Value::UNKNOWN,
            };
        }
    }

    pub fn numbered(&mut self, number: u16) -> Option<&mut Value> {
        self.registers.get_mut(usize::from(number))
    }

    /// The place in the frame at an offset from a holder, if it is in the frame.
    pub fn slot_from(&self, holder: Holder, offset: i64) -> Option<(Base, i64)> {
        let (base, start) = match holder {
            Holder::Frame => (Base::Frame, 0),
            Holder::Register(number) => self.registers.get(usize::from(number))?.as_slot()?,
        };
        Some((base, start.checked_add(offset)?))
    }

    /// The address of an instruction's memory operand.
    pub fn address(&self, instruction: &Instruction) -> Value {
        let displacement = Value::constant(instruction.memory_displacement64().cast_signed());
        if matches!(instruction.segment_prefix(), Register::FS | Register::GS) {
            return Value::UNKNOWN;
        }
        if instruction.is_ip_rel_memory_operand() {
            return displacement;
        }
        let term = |register| {
            if register == Register::None { Value::constant(0) } else { self.get(register) }
        };
        let (base, index, scale) = (
            instruction.memory_base(),
            instruction.memory_index(),
            i64::from(instruction.memory_index_scale()),
        );
        // `lea rax, [rdx + rdx * 2]` is a multiplication.
        let sum = if base == index {
            term(base).times(scale + 1)
        } else {
            term(base).plus(term(index).times(scale))
        };
        sum.plus(displacement)
    }

    pub fn load(&self, address: &Value) -> Value {
        address.as_slot().and_then(|slot| self.slots.get(&slot)).cloned().unwrap_or(Value::UNKNOWN)
    }

    pub fn store(&mut self, address: &Value, bytes: usize, value: Value) {
        let Some((base, start)) = address.as_slot() else { return };
        let overwritten =
            (base, start.saturating_sub(7))..(base, start.saturating_add_unsigned(bytes as u64));
        self.slots.extract_if(overwritten, |_, _| true).for_each(drop);
        // A constant in memory is a variable's first value, and its address may have been passed on.
        let worth_keeping = value.as_number().is_none_or(|number| number.stride > 1);
        if bytes == 8 && worth_keeping && self.slots.len() < MOST_SLOTS {
            self.slots.insert((base, start), value);
        }
    }

    pub fn meet(&self, other: &Self, edge: Edge) -> Self {
        let mut met = Self { registers: self.registers.clone(), slots: BTreeMap::new() };
        for (value, its) in met.registers.iter_mut().zip(&other.registers) {
            *value = value.meet(its, edge);
        }
        met.slots.extend(
            self.slots.iter().filter_map(|(slot, value)| {
                Some((*slot, value.meet(other.slots.get(slot)?, edge)))
            }),
        );
        met
    }
}

fn number(register: Register) -> Option<usize> {
    REGISTERS.iter().position(|&full| full == register.full_register())
}
