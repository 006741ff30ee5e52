//! Expresses an access's address in the registers as they are at the sample.
//!
//! Where a register has only been moved on since, the steps move it back. Where it has been
//! overwritten, as in `mov rax, [rax]`, the instructions that gave it its value are replayed.

use c2c_ebpf::recipe::{MAX_STEPS, RecipeStep, Slot};
use c2c_isa::{
    Anchor, CODE_PAGE, Conventions, Expression, Extension, IrInsn, IrOperand, MemoryOperand,
    Operation, Register,
};
use c2c_model::AccessKind;

use super::listing::{memory_access, movement, place};

/// The step that copies its base unchanged. The others are variations of it.
const COPY: RecipeStep = RecipeStep {
    displacement: 0,
    scale: 1,
    mask: -1,
    base: Slot::ZERO,
    index: Slot::ZERO,
    loads: 0,
    width: 8,
};

/// Builds a recipe's steps, by working back through a path from the registers at its end.
pub struct StepBuilder<'a> {
    conventions: &'static Conventions,
    path: &'a [IrInsn],
    position: u64,
    steps: Vec<RecipeStep>,
}

impl<'a> StepBuilder<'a> {
    /// Starts with no steps. `path` ran just before the sample at `position`.
    pub fn new(conventions: &'static Conventions, path: &'a [IrInsn], position: u64) -> Self {
        Self { conventions, path, position, steps: Vec::new() }
    }

    /// Returns the steps to the address that the path's instruction at `access` accessed.
    pub fn steps_to_address(mut self, access: usize) -> Option<Vec<RecipeStep>> {
        let address = self.address(access)?;
        self.push(address)?;
        Some(self.steps)
    }

    /// Returns the steps to the address that a list walk, such as `mov rax, [rax + 8]`, reads next.
    pub fn steps_to_next_node(self, load: &IrInsn, is_pending: bool) -> Option<Vec<RecipeStep>> {
        let memory = load.memory.filter(|memory| memory.index == IrOperand::Constant(0))?;
        let walk =
            Operation::Assign { to: memory.base, value: Expression::Copy(IrOperand::Memory) };
        let displacement =
            memory.displacement.try_into().ok().filter(|_| load.operation == walk)?;
        let register = memory.base.register()?;
        let last_change = self.path.iter().rfind(|it| it.writes.contains(register));
        last_change.filter(|it| it.address == load.address)?;
        let next = RecipeStep { base: self.sampled(register)?, displacement, ..COPY };
        // A trap's handler can read the watched word without another trap.
        let loading = [RecipeStep { loads: 1, ..next }, RecipeStep { base: Slot::step(0), ..next }];
        Some(if is_pending { loading.into() } else { vec![next] })
    }

    /// Appends a step, and returns the slot of its result. Returns `None` if the recipe is full.
    fn push(&mut self, step: RecipeStep) -> Option<Slot> {
        self.steps.push(step);
        (self.steps.len() <= MAX_STEPS).then(|| Slot::step(self.steps.len() - 1))
    }

    fn sampled(&self, register: Register) -> Option<Slot> {
        self.conventions.saved_word(register).map(Slot)
    }

    /// Returns the address of instruction `at`'s memory operand, as a step that is not pushed yet.
    fn address(&mut self, at: usize) -> Option<RecipeStep> {
        let memory = self.path.get(at)?.memory?;
        let is_narrow = |term| matches!(term, IrOperand::Register { bytes: 4, .. });
        let narrow = is_narrow(memory.base)
            || is_narrow(memory.index) && memory.extension == Extension::None;
        let mut step = RecipeStep { width: if narrow { 4 } else { 8 }, ..COPY };
        let mut displacement = memory.displacement;
        if memory.anchor == Anchor::Code {
            step.base = Slot::IP;
            displacement = displacement.wrapping_sub_unsigned(self.position);
        } else {
            step.base = self.term(memory.base, at)?;
            step.index = self.index(&memory, at)?;
            step.scale = memory.scale.try_into().ok()?;
        }
        step.displacement = immediate(displacement, step.width)?;
        if memory.anchor == Anchor::Thread {
            step = RecipeStep { base: self.push(step)?, index: Slot::THREAD, ..COPY };
        }
        Some(step)
    }

    fn term(&mut self, term: IrOperand, at: usize) -> Option<Slot> {
        if term == IrOperand::Constant(0) { Some(Slot::ZERO) } else { self.slot(term, at) }
    }

    fn index(&mut self, memory: &MemoryOperand, at: usize) -> Option<Slot> {
        let whole = RecipeStep { base: self.term(memory.index, at)?, ..COPY };
        self.push(match memory.extension {
            Extension::None => return Some(whole.base),
            Extension::Zero(32) => RecipeStep { width: 4, ..whole },
            Extension::Zero(bits @ ..32) => RecipeStep { mask: !(-1 << bits), ..whole },
            Extension::Sign(bits @ (8 | 16 | 32)) => {
                RecipeStep { width: -(bits as i8 / 8), ..whole }
            }
            _ => return None,
        })
    }

    /// Returns the slot with the value that a register had just before instruction `at`.
    fn register(&mut self, register: Register, at: usize) -> Option<Slot> {
        let overwrites = |it: &IrInsn| it.writes.contains(register);
        let (before, since) = self.path.split_at_checked(at)?;
        let Some(next) = since.iter().position(overwrites) else { return self.sampled(register) };
        let moves = |it: &IrInsn| movement(it, register).is_some();
        let step = match since.iter().filter(|it| overwrites(it)).all(moves) {
            true => self.undone(at + next, register)?,
            false => self.result(before.iter().rposition(overwrites)?, register)?,
        };
        self.push(step)
    }

    /// Returns the step that undoes what instruction `at` added to a register.
    fn undone(&mut self, at: usize, register: Register) -> Option<RecipeStep> {
        let (by, width) = movement(self.path.get(at)?, register)?;
        // A second change is undone first.
        let moved = RecipeStep { base: self.register(register, at + 1)?, width, ..COPY };
        if let IrOperand::Constant(number) = by {
            let displacement = immediate(number, width)?.checked_neg()?;
            return Some(RecipeStep { displacement, ..moved });
        }
        let by = by.register()?;
        self.path.iter().skip(at).all(|it| !it.writes.contains(by)).then_some(())?;
        Some(RecipeStep { index: self.sampled(by)?, scale: -1, ..moved })
    }

    /// Returns the step that recomputes the value that instruction `at` left in `wanted`.
    fn result(&mut self, at: usize, wanted: Register) -> Option<RecipeStep> {
        let instruction = self.path.get(at)?;
        if let Operation::LoadPair(pair) = instruction.operation {
            let half = pair.iter().position(|it| *it == IrOperand::whole(wanted))?;
            let both = self.load(at)?;
            let displacement = both.displacement.checked_add(8 * half as i32)?;
            return Some(RecipeStep { displacement, width: 8, ..both });
        }
        let Operation::Assign { to: IrOperand::Register { register, bytes: bytes @ 4.. }, value } =
            instruction.operation
        else {
            return None;
        };
        let copy = RecipeStep { width: (register == wanted).then_some(bytes as i8)?, ..COPY };
        let fit = |constant| immediate(constant, copy.width);
        Some(match value {
            Expression::Address => RecipeStep { width: copy.width, ..self.address(at)? },
            Expression::Page(distance) => {
                let displacement = fit(instruction.address.wrapping_sub(self.position) as i64)?;
                let page =
                    RecipeStep { base: Slot::IP, displacement, mask: -(CODE_PAGE as i32), ..COPY };
                RecipeStep { base: self.push(page)?, displacement: fit(distance)?, ..copy }
            }
            Expression::Copy(IrOperand::Constant(number)) => {
                RecipeStep { displacement: fit(number)?, ..copy }
            }
            Expression::Copy(source) => self.read(source, at)?,
            Expression::SignExtend(source) if bytes == 8 => {
                let source = self.read(source, at)?;
                RecipeStep { width: -source.width, ..source }
            }
            Expression::Add(base, IrOperand::Constant(number)) => {
                RecipeStep { base: self.slot(base, at)?, displacement: fit(number)?, ..copy }
            }
            Expression::Subtract(base, IrOperand::Constant(number)) => {
                let displacement = fit(number)?.checked_neg()?;
                RecipeStep { base: self.slot(base, at)?, displacement, ..copy }
            }
            Expression::And(base, IrOperand::Constant(mask)) => {
                RecipeStep { base: self.slot(base, at)?, mask: fit(mask)?, ..copy }
            }
            Expression::Multiply(index, factor) => {
                RecipeStep { index: self.slot(index, at)?, scale: fit(factor)?, ..copy }
            }
            Expression::Add(base, index) => {
                RecipeStep { base: self.slot(base, at)?, index: self.slot(index, at)?, ..copy }
            }
            Expression::Subtract(base, index) => {
                let (base, index) = (self.slot(base, at)?, self.slot(index, at)?);
                RecipeStep { base, index, scale: -1, ..copy }
            }
            _ => return None,
        })
    }

    /// Returns the step that gives an operand of instruction `at`, at its own width.
    fn read(&mut self, operand: IrOperand, at: usize) -> Option<RecipeStep> {
        match operand {
            IrOperand::Register { register, bytes } => {
                Some(RecipeStep { base: self.register(register, at)?, width: bytes as i8, ..COPY })
            }
            IrOperand::Memory => self.load(at),
            IrOperand::Constant(_) | IrOperand::Unknown => None,
        }
    }

    fn load(&mut self, at: usize) -> Option<RecipeStep> {
        let instruction = self.path.get(at)?;
        let memory = memory_access(instruction).and(instruction.memory)?;
        // The memory is read again at the sample, so nothing since may have stored to it.
        let stores_there = |it: &IrInsn| {
            place(it) == place(instruction) && memory_access(it).is_some_and(AccessKind::writes)
        };
        if self.path.iter().skip(at).any(stores_there) {
            return None;
        }
        let address = self.address(at).filter(|address| address.width == 8)?;
        Some(RecipeStep { loads: 1, width: memory.bytes as i8, ..address })
    }

    fn slot(&mut self, operand: IrOperand, at: usize) -> Option<Slot> {
        let value = self.read(operand, at)?;
        if value.loads == 0 { Some(value.base) } else { self.push(value) }
    }
}

/// Fits a constant into a step. A four-byte result needs only the constant's low half.
fn immediate(constant: i64, width: i8) -> Option<i32> {
    if width == 4 { Some(constant as i32) } else { constant.try_into().ok() }
}
