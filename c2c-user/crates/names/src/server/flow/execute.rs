//! What each instruction does to what is known.

use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};

use super::facts::Facts;
use super::state::State;
use super::value::{Base, Edge, Linear, Value};

/// How much of the frame a callee is taken to overwrite, through an address that it is given.
const OUTPUT_BYTES: usize = 32;
const ARGUMENTS: [Register; 6] =
    [Register::RDI, Register::RSI, Register::RDX, Register::RCX, Register::R8, Register::R9];

pub struct Execution<'a> {
    pub facts: &'a Facts,
    pub state: &'a mut State,
    pub instruction: &'a Instruction,
    /// The instruction's position in its function.
    pub at: usize,
}

impl Execution<'_> {
    pub fn run(mut self, info: &mut InstructionInfoFactory) {
        let instruction = self.instruction;
        let before = self.state.get(Register::RSP);
        let after =
            before.clone().moved(Linear::exactly(instruction.stack_pointer_increment().into()));
        match instruction.mnemonic() {
            Mnemonic::Call => self.call(),
            Mnemonic::Push => {
                let value = self.operand(0);
                self.state.store(&after, 8, value);
                self.state.set(Register::RSP, after);
            }
            Mnemonic::Pop => {
                self.state.set(Register::RSP, after);
                self.assign(self.state.load(&before));
            }
            Mnemonic::Mov
                if instruction.op0_kind() == OpKind::Memory
                    && instruction.op1_register().is_gpr64() =>
            {
                let mut value = self.operand(1);
                self.facts.learn_from_slot(
                    self.state,
                    self.at,
                    &self.state.address(instruction),
                    &mut value,
                );
                self.state.set(instruction.op1_register(), value.clone());
                self.store(value);
            }
            Mnemonic::Cdqe => self.state.set(Register::RAX, self.state.get(Register::EAX)),
            _ => match self.result() {
                Some(value) => self.assign(value),
                None => self.forget(info),
            },
        }
    }

    /// For the instructions that compilers work out addresses with.
    fn result(&self) -> Option<Value> {
        let instruction = self.instruction;
        let (first, second) = (|| self.operand(0), || self.operand(1));
        let constant = |operand| self.operand(operand).as_number()?.exact();
        let twice = instruction.op0_kind() == OpKind::Register
            && instruction.op1_kind() == OpKind::Register
            && instruction.op0_register() == instruction.op1_register();
        Some(match instruction.mnemonic() {
            Mnemonic::Mov | Mnemonic::Movsxd => second(),
            Mnemonic::Lea => self.state.address(instruction),
            Mnemonic::Xor if twice => Value::constant(0),
            Mnemonic::Add if twice => first().times(2),
            Mnemonic::Add => first().plus(second()),
            Mnemonic::Sub => {
                first().moved(second().as_number().filter(|number| number.stride != 1)?.times(-1))
            }
            Mnemonic::Inc => first().moved(Linear::exactly(1)),
            Mnemonic::Dec => first().moved(Linear::exactly(-1)),
            Mnemonic::Shl | Mnemonic::Sal => {
                first().times(1_i64.checked_shl(constant(1)?.try_into().ok()?)?)
            }
            Mnemonic::Imul if instruction.op_count() == 3 => second().times(constant(2)?),
            Mnemonic::And if instruction.op0_register() == Register::RSP => {
                Value::start_of(Base::Aligned(instruction.ip()))
            }
            // A negative mask aligns what may be a pointer.
            Mnemonic::And => {
                Value::UNKNOWN.times(1 << constant(1).filter(|&mask| mask > 0)?.trailing_zeros())
            }
            other if (Mnemonic::Cmova..=Mnemonic::Cmovs).contains(&other) => {
                first().meet(&second(), Edge::Forward)
            }
            _ => return None,
        })
    }

    fn operand(&self, operand: u32) -> Value {
        let instruction = self.instruction;
        match instruction.op_kind(operand) {
            OpKind::Register => self.state.get(instruction.op_register(operand)),
            OpKind::Memory if instruction.memory_size().size() == 8 => {
                self.facts.load(self.state, self.at, &self.state.address(instruction))
            }
            OpKind::Immediate32 if instruction.op0_kind() == OpKind::Register => {
                Value::constant(instruction.immediate32().cast_signed().into())
            }
            _ => instruction
                .try_immediate(operand)
                .map_or(Value::UNKNOWN, |number| Value::constant(number.cast_signed())),
        }
    }

    fn assign(&mut self, value: Value) {
        match self.instruction.op0_kind() {
            OpKind::Register => self.state.set(self.instruction.op0_register(), value),
            _ => self.store(value),
        }
    }

    fn store(&mut self, value: Value) {
        let address = self.state.address(self.instruction);
        self.state.store(&address, self.instruction.memory_size().size(), value);
    }

    fn forget(&mut self, info: &mut InstructionInfoFactory) {
        let writes = |access| {
            matches!(
                access,
                OpAccess::Write
                    | OpAccess::CondWrite
                    | OpAccess::ReadWrite
                    | OpAccess::ReadCondWrite
            )
        };
        let info = info.info(self.instruction);
        if self.instruction.is_string_instruction() {
            self.state.store(&self.state.get(Register::RDI), usize::from(u16::MAX), Value::UNKNOWN);
        } else if info.used_memory().iter().any(|memory| writes(memory.access())) {
            self.store(Value::UNKNOWN);
        }
        for used in info.used_registers().iter().filter(|used| writes(used.access())) {
            self.state.set(used.register(), Value::UNKNOWN);
        }
    }

    fn call(&mut self) {
        for register in ARGUMENTS {
            self.state.store(&self.state.get(register), OUTPUT_BYTES, Value::UNKNOWN);
        }
        // Go returns a second result in rbx, which other languages preserve.
        let scratch = [Register::R10, Register::R11]
            .into_iter()
            .chain(self.facts.is_go.then_some(Register::RBX));
        for register in ARGUMENTS.into_iter().chain(scratch) {
            self.state.set(register, Value::UNKNOWN);
        }
        self.state.set(Register::RAX, self.facts.returned(self.instruction));
    }
}
