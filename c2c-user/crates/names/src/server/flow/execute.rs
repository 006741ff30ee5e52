//! What each instruction does to what is known.

use c2c_isa::{Conventions, Expression, Instruction, Operand, Operation};
use c2c_model::Kind;

use super::facts::Facts;
use super::state::State;
use super::value::{Base, Edge, Linear, Provenance, Term, Value};

/// How much of the frame a callee is taken to overwrite, through an address that it is given.
const OUTPUT_BYTES: usize = 32;

pub struct Execution<'a> {
    pub conventions: &'a Conventions,
    pub facts: &'a Facts,
    pub state: &'a mut State,
    pub instruction: &'a Instruction,
    /// The instruction's position in its function.
    pub at: usize,
}

impl Execution<'_> {
    pub fn run(mut self) {
        let stack_pointer = self.conventions.stack_pointer;
        let before = self.state.get(stack_pointer);
        let after = before.clone().moved(Linear::exactly(self.instruction.stack_change.into()));
        match self.instruction.operation {
            Operation::Call => self.call(),
            Operation::Push(operand) => {
                self.state.store(&after, 8, self.read(operand));
                self.state.set(stack_pointer, after);
            }
            Operation::Pop(operand) => {
                self.state.set(stack_pointer, after);
                self.write(operand, self.state.load(&before));
            }
            Operation::Assign {
                to: Operand::Memory,
                value: Expression::Copy(Operand::Register { register, bytes: 8 }),
            } => {
                let mut value = self.state.get(register);
                self.facts.learn_from_slot(self.state, self.at, &self.address(), &mut value);
                self.state.set(register, value.clone());
                self.write(Operand::Memory, value);
            }
            Operation::Assign { to, value } => {
                let mut value = self.evaluate(to, value).unwrap_or(Value::UNKNOWN);
                if value.as_number() == Some(Linear::ANY) {
                    value.term.get_or_insert(Term { source: self.at, factor: 1 });
                }
                self.write(to, value);
            }
            _ => self.forget(),
        }
    }

    fn evaluate(&self, to: Operand, expression: Expression) -> Option<Value> {
        Some(match expression {
            Expression::Copy(source) | Expression::SignExtend(source) => self.read(source),
            Expression::Address => self.address(),
            Expression::Add(a, b) => self.read(a).plus(self.read(b)),
            Expression::Subtract(a, b) => {
                let (a, b) = (self.read(a), self.read(b));
                let moved =
                    || Some(a.clone().moved(b.as_number().filter(|it| it.stride != 1)?.times(-1)));
                a.plus_multiple(&b, -1).or_else(moved)?
            }
            Expression::Multiply(source, factor) => self.read(source).times(factor),
            Expression::And(..) if to == Operand::whole(self.conventions.stack_pointer) => {
                Value::start_of(Base::Aligned(self.instruction.address))
            }
            Expression::And(_, mask) => {
                // A negative mask aligns what may be a pointer.
                let mask = self.read(mask).as_number()?.exact().filter(|&mask| mask > 0)?;
                Value::UNKNOWN.times(1 << mask.trailing_zeros())
            }
            Expression::Or(..) => return None,
            Expression::Either(a, b) => self.read(a).meet(&self.read(b), Edge::Forward),
        })
    }

    fn address(&self) -> Value {
        self.instruction.memory.map_or(Value::UNKNOWN, |memory| self.state.address(&memory))
    }

    fn read(&self, operand: Operand) -> Value {
        match operand {
            Operand::Memory if self.instruction.accessed_bytes() == Some(8) => {
                self.facts.load(self.state, self.at, &self.address())
            }
            _ => self.state.read(operand),
        }
    }

    fn write(&mut self, operand: Operand, value: Value) {
        match (operand, self.instruction.memory) {
            (Operand::Register { register, bytes }, _) => {
                self.state.set(register, value.narrowed(bytes))
            }
            (Operand::Memory, Some(memory)) => {
                self.state.store(&self.address(), memory.bytes, value)
            }
            _ => {}
        }
    }

    fn forget(&mut self) {
        if let Operation::Block { destination, .. } = self.instruction.operation {
            self.state.store(&self.state.get(destination), usize::from(u16::MAX), Value::UNKNOWN);
        } else if self.instruction.memory.and_then(|memory| memory.access).is_some_and(Kind::writes)
        {
            self.write(Operand::Memory, Value::UNKNOWN);
        }
        self.instruction
            .writes
            .iter()
            .for_each(|register| self.state.set(register, Value::UNKNOWN));
    }

    fn call(&mut self) {
        let Conventions { arguments, scratch, go_scratch, result, .. } = *self.conventions;
        for &register in arguments {
            self.state.store(&self.state.get(register), OUTPUT_BYTES, Value::UNKNOWN);
        }
        self.state.forget_stores();
        // Go returns its results in any of them.
        let left = if self.facts.is_go { Provenance::Unknown } else { Provenance::Dead };
        let for_go = go_scratch.iter().filter(|_| self.facts.is_go);
        for &register in arguments.iter().chain(scratch).chain(for_go) {
            self.state.set(register, Value::from(left));
        }
        self.state.set(result, self.facts.returned(self.instruction));
    }
}
