//! Expresses an access's address in the registers as they are at the sample.
//!
//! Where a register has been overwritten since, as in `mov rax, [rax]`, the instructions that gave
//! it its value are replayed.

use c2c_ebpf::recipe::{MAX_STEPS, Slot, Step};
use c2c_isa::{Anchor, Conventions, Expression, Instruction, Operand, Operation, Register};
use c2c_model::Kind;

use super::listing::{memory_access, place};

const COPY: Step = Step {
    displacement: 0,
    scale: 1,
    mask: -1,
    base: Slot::ZERO,
    index: Slot::ZERO,
    loads: 0,
    width: 8,
};

pub struct Replay<'a> {
    conventions: &'static Conventions,
    path: &'a [Instruction],
    position: u64,
    steps: Vec<Step>,
}

impl<'a> Replay<'a> {
    /// `path` ran just before the sample at `position`.
    pub fn new(conventions: &'static Conventions, path: &'a [Instruction], position: u64) -> Self {
        Self { conventions, path, position, steps: Vec::new() }
    }

    /// The steps to the address that an instruction of the path accessed.
    pub fn steps_to_address(mut self, access: usize) -> Option<Vec<Step>> {
        let address = self.address(access)?;
        self.push(address)?;
        Some(self.steps)
    }

    /// For `mov rax, [rax + 8]`: the address that it will read next time round.
    pub fn steps_to_next_node(self, load: &Instruction) -> Option<Vec<Step>> {
        let memory = load.memory.filter(|memory| memory.index == Operand::Constant(0))?;
        let walk = Operation::Assign { to: memory.base, value: Expression::Copy(Operand::Memory) };
        let displacement =
            memory.displacement.try_into().ok().filter(|_| load.operation == walk)?;
        Some(vec![Step { base: self.sampled(memory.base.register()?)?, displacement, ..COPY }])
    }

    fn push(&mut self, step: Step) -> Option<Slot> {
        self.steps.push(step);
        (self.steps.len() <= MAX_STEPS).then(|| Slot::step(self.steps.len() - 1))
    }

    fn sampled(&self, register: Register) -> Option<Slot> {
        self.conventions.saved_at.get(usize::from(register.0)).copied().map(Slot)
    }

    /// The address of instruction `at`'s memory operand, as a step that is not pushed yet.
    fn address(&mut self, at: usize) -> Option<Step> {
        let memory = self.path.get(at)?.memory?;
        let terms = [memory.base, memory.index];
        let narrow = terms.iter().any(|term| matches!(term, Operand::Register { bytes: 4, .. }));
        let mut step = Step { width: if narrow { 4 } else { 8 }, ..COPY };
        let mut displacement = memory.displacement;
        if memory.anchor == Anchor::Code {
            step.base = Slot::IP;
            displacement = displacement.wrapping_sub_unsigned(self.position);
        } else {
            step.base = self.term(memory.base, at)?;
            step.index = self.term(memory.index, at)?;
            step.scale = memory.scale.into();
        }
        step.displacement = immediate(displacement, step.width)?;
        if memory.anchor == Anchor::Thread {
            step = Step { base: self.push(step)?, index: Slot::FS_BASE, ..COPY };
        }
        Some(step)
    }

    fn term(&mut self, term: Operand, at: usize) -> Option<Slot> {
        if term == Operand::Constant(0) { Some(Slot::ZERO) } else { self.slot(term, at) }
    }

    /// The value that a register had just before instruction `at`.
    fn register(&mut self, register: Register, at: usize) -> Option<Slot> {
        let overwrites = |it: &Instruction| it.writes.contains(register);
        let (before, since) = self.path.split_at_checked(at)?;
        if !since.iter().any(overwrites) {
            return self.sampled(register);
        }
        let step = self.result(before.iter().rposition(overwrites)?, register)?;
        self.push(step)
    }

    /// The value that instruction `at` left in `wanted`.
    fn result(&mut self, at: usize, wanted: Register) -> Option<Step> {
        let Operation::Assign { to: Operand::Register { register, bytes: bytes @ 4.. }, value } =
            self.path.get(at)?.operation
        else {
            return None;
        };
        let copy = Step { width: (register == wanted).then_some(bytes as i8)?, ..COPY };
        let fit = |constant| immediate(constant, copy.width);
        Some(match value {
            Expression::Address => Step { width: copy.width, ..self.address(at)? },
            Expression::Copy(Operand::Constant(number)) => {
                Step { displacement: fit(number)?, ..copy }
            }
            Expression::Copy(source) => self.read(source, at)?,
            Expression::SignExtend(source) if bytes == 8 => {
                let source = self.read(source, at)?;
                Step { width: -source.width, ..source }
            }
            Expression::Add(base, Operand::Constant(number)) => {
                Step { base: self.slot(base, at)?, displacement: fit(number)?, ..copy }
            }
            Expression::Subtract(base, Operand::Constant(number)) => Step {
                base: self.slot(base, at)?,
                displacement: fit(number)?.checked_neg()?,
                ..copy
            },
            Expression::And(base, Operand::Constant(mask)) => {
                Step { base: self.slot(base, at)?, mask: fit(mask)?, ..copy }
            }
            Expression::Multiply(index, factor) => {
                Step { index: self.slot(index, at)?, scale: fit(factor)?, ..copy }
            }
            Expression::Add(base, index) => {
                Step { base: self.slot(base, at)?, index: self.slot(index, at)?, ..copy }
            }
            Expression::Subtract(base, index) => {
                Step { base: self.slot(base, at)?, index: self.slot(index, at)?, scale: -1, ..copy }
            }
            Expression::SignExtend(_)
            | Expression::And(..)
            | Expression::Or(..)
            | Expression::Either(..) => {
                return None;
            }
        })
    }

    /// An operand of instruction `at`, at its own width.
    fn read(&mut self, operand: Operand, at: usize) -> Option<Step> {
        match operand {
            Operand::Register { register, bytes } => {
                Some(Step { base: self.register(register, at)?, width: bytes as i8, ..COPY })
            }
            Operand::Memory => self.load(at),
            Operand::Constant(_) | Operand::Unknown => None,
        }
    }

    fn load(&mut self, at: usize) -> Option<Step> {
        let instruction = self.path.get(at)?;
        let memory = memory_access(instruction).and(instruction.memory)?;
        // The memory is read again at the sample, so nothing since may have stored to it.
        let stores_there = |it: &Instruction| {
            place(it) == place(instruction) && memory_access(it).is_some_and(Kind::writes)
        };
        if self.path.iter().skip(at).any(stores_there) {
            return None;
        }
        let address = self.address(at).filter(|address| address.width == 8)?;
        Some(Step { loads: 1, width: memory.bytes as i8, ..address })
    }

    fn slot(&mut self, operand: Operand, at: usize) -> Option<Slot> {
        let value = self.read(operand, at)?;
        if value.loads == 0 { Some(value.base) } else { self.push(value) }
    }
}

/// A constant as a step holds it. A four-byte result needs only its low half.
fn immediate(constant: i64, width: i8) -> Option<i32> {
    if width == 4 { Some(constant as i32) } else { constant.try_into().ok() }
}
