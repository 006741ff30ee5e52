//! Applies one instruction to the symbolic state of the registers and the stack frame.

use c2c_isa::{Advance, Conventions, Expression, IrInsn, IrOperand, Operation};
use c2c_model::AccessKind;

use super::info::FunctionInfo;
use super::state::MachineState;
use super::value::{Base, Edge, Linear, Multiple, Provenance, Symbolic};

/// A callee is assumed to overwrite this many bytes of the frame, at each address that it is given.
const OUTPUT_BYTES: usize = 32;

/// One instruction, with the state that it is about to change.
pub struct Execution<'a> {
    pub conventions: &'a Conventions,
    pub info: &'a FunctionInfo,
    pub state: &'a mut MachineState,
    pub instruction: &'a IrInsn,
    /// The instruction's position in its function.
    pub at: usize,
}

impl Execution<'_> {
    pub fn run(mut self) {
        let stack_pointer = self.conventions.stack_pointer;
        let advanced = self.instruction.advance.map(|Advance { register, bytes }| {
            (register, self.state.get(register).moved(Linear::exactly(bytes.into())))
        });
        let halves =
            |address: Symbolic| [0, 8].map(|by| address.clone().moved(Linear::exactly(by)));
        let is_of_words = self.instruction.accessed_bytes() == Some(16);
        match self.instruction.operation {
            Operation::Call => self.call(),
            Operation::Push(operand) => {
                let top = advanced.clone().map_or(Symbolic::UNKNOWN, |(_, top)| top);
                self.state.store(&top, 8, self.read(operand));
            }
            Operation::Pop(operand) => {
                self.write(operand, self.state.load(&self.state.get(stack_pointer)))
            }
            Operation::LoadPair(pair) if is_of_words => {
                let values =
                    halves(self.address()).map(|it| self.info.load(self.state, self.at, &it));
                pair.into_iter().zip(values).for_each(|(to, value)| self.write(to, value));
            }
            Operation::StorePair(pair) if is_of_words => {
                let places = pair.into_iter().zip(halves(self.address()));
                places.for_each(|(from, address)| self.store_word(from, &address));
            }
            Operation::Assign {
                to: IrOperand::Memory,
                value: Expression::Copy(from @ IrOperand::Register { bytes: 8, .. }),
            } => self.store_word(from, &self.address()),
            Operation::Assign { to, value } => {
                let mut value = self.evaluate(to, value).unwrap_or(Symbolic::UNKNOWN);
                if value.as_number() == Some(Linear::ANY) {
                    value.term.get_or_insert(Multiple { source: self.at, factor: 1 });
                }
                self.write(to, value);
            }
            _ => self.forget(),
        }
        if let Some((register, value)) = advanced {
            self.state.set(register, value);
        }
    }

    fn store_word(&mut self, from: IrOperand, address: &Symbolic) {
        let mut value = self.state.read(from);
        value.learn(self.info.pointers_in_slot(self.state, self.at, address));
        self.write(from, value.clone());
        self.state.store(address, 8, value);
    }

    fn evaluate(&self, to: IrOperand, expression: Expression) -> Option<Symbolic> {
        Some(match expression {
            Expression::Copy(source) | Expression::SignExtend(source) => self.read(source),
            Expression::Address => self.address(),
            Expression::Page(_) => Symbolic::constant(self.instruction.page()?.1.cast_signed()),
            Expression::AddProduct(base, a, b) => {
                let (a, b) = (self.read(a), self.read(b));
                let times =
                    |one: &Symbolic, other: &Symbolic| Some(one.times(other.as_number()?.exact()?));
                self.read(base).plus(times(&a, &b).or(times(&b, &a)).unwrap_or(Symbolic::UNKNOWN))
            }
            Expression::Add(a, b) => self.read(a).plus(self.read(b)),
            Expression::Subtract(a, b) => {
                let (a, b) = (self.read(a), self.read(b));
                let moved =
                    || Some(a.clone().moved(b.as_number().filter(|it| it.stride != 1)?.times(-1)));
                a.plus_multiple(&b, -1).or_else(moved)?
            }
            Expression::Multiply(source, factor) => self.read(source).times(factor),
            Expression::And(..) if to == IrOperand::whole(self.conventions.stack_pointer) => {
                Symbolic::start_of(Base::Aligned(self.instruction.address))
            }
            Expression::And(_, mask) => {
                // A negative mask aligns what may be a pointer.
                let mask = self.read(mask).as_number()?.exact().filter(|&mask| mask > 0)?;
                Symbolic::UNKNOWN.times(1 << mask.trailing_zeros())
            }
            Expression::Or(..) => return None,
            Expression::Either(a, b) => self.read(a).meet(&self.read(b), Edge::Forward),
        })
    }

    fn address(&self) -> Symbolic {
        self.instruction.memory.map_or(Symbolic::UNKNOWN, |memory| self.state.address(&memory))
    }

    fn read(&self, operand: IrOperand) -> Symbolic {
        match operand {
            IrOperand::Memory if self.instruction.accessed_bytes() == Some(8) => {
                self.info.load(self.state, self.at, &self.address())
            }
            _ => self.state.read(operand),
        }
    }

    fn write(&mut self, operand: IrOperand, value: Symbolic) {
        if let IrOperand::Register { register, bytes } = operand {
            self.state.set(register, value.narrowed(bytes));
        } else if let (IrOperand::Memory, Some(memory)) = (operand, self.instruction.memory) {
            self.state.store(&self.address(), memory.bytes, value);
        }
    }

    fn forget(&mut self) {
        let IrInsn { operation, memory, writes, .. } = *self.instruction;
        if let Operation::Block { destination, .. } = operation {
            self.state.store(&self.state.get(destination), u16::MAX.into(), Symbolic::UNKNOWN);
        } else if memory.and_then(|memory| memory.access).is_some_and(AccessKind::writes) {
            self.write(IrOperand::Memory, Symbolic::UNKNOWN);
        }
        writes.iter().for_each(|register| self.state.set(register, Symbolic::UNKNOWN));
    }

    fn call(&mut self) {
        let Conventions { arguments, scratch, go_scratch, link_register, result, .. } =
            *self.conventions;
        for &register in arguments {
            self.state.store(&self.state.get(register), OUTPUT_BYTES, Symbolic::UNKNOWN);
        }
        self.state.forget_stores();
        // Go may return its results in any of these registers, so they are not dead.
        let left = if self.info.is_go { Provenance::Unknown } else { Provenance::Dead };
        let for_go = go_scratch.iter().filter(|_| self.info.is_go);
        for &register in arguments.iter().chain(scratch).chain(for_go).chain(&link_register) {
            self.state.set(register, Symbolic::from(left));
        }
        self.state.set(result, self.info.returned(self.instruction));
    }
}
