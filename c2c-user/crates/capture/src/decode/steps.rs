//! Expresses an access's address in the registers as they are at the sample.
//!
//! Where a register has been overwritten since, as in `mov rax, [rax]`, the instructions that gave
//! it its value are replayed.

use c2c_ebpf::recipe::{MAX_STEPS, Slot, Step};
use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};

use super::listing::memory_access;

const COPY: Step = Step {
    displacement: 0,
    scale: 1,
    mask: -1,
    base: Slot::ZERO,
    index: Slot::ZERO,
    loads: 0,
    width: 8,
};

/// `path` ran just before the sample at `position`, and `path[access]` is the access.
pub fn to_address(path: &[Instruction], access: usize, position: u64) -> Option<Vec<Step>> {
    let mut replay = Replay { path, position, steps: Vec::new() };
    let address = replay.operand(access)?;
    replay.push(address)?;
    Some(replay.steps)
}

/// For `mov rax, [rax + 8]`: the address that it will read next time round.
pub fn to_next_node(load: &Instruction) -> Option<Vec<Step>> {
    let walks = load.mnemonic() == Mnemonic::Mov
        && load.op0_register() == load.memory_base()
        && load.memory_index() == Register::None;
    let displacement = i32::try_from(load.memory_displacement64() as i64).ok().filter(|_| walks)?;
    Some(vec![Step { base: slot(load.memory_base())?, displacement, ..COPY }])
}

/// The register's place in the kernel's `pt_regs`.
fn slot(register: Register) -> Option<Slot> {
    use Register::*;
    let order = [R15, R14, R13, R12, RBP, RBX, R11, R10, R9, R8, RAX, RCX, RDX, RSI, RDI];
    match register.full_register() {
        _ if matches!(register, AH | BH | CH | DH) => Option::None,
        RSP => Some(Slot::SP),
        full => order.iter().position(|it| *it == full).map(|index| Slot(index as u8)),
    }
}

pub fn overwrites(instruction: &Instruction, register: Register) -> bool {
    let mut factory = InstructionInfoFactory::new();
    factory.info(instruction).used_registers().iter().any(|used| {
        used.register().full_register() == register.full_register()
            && !matches!(used.access(), OpAccess::Read | OpAccess::CondRead)
    })
}

struct Replay<'a> {
    path: &'a [Instruction],
    position: u64,
    steps: Vec<Step>,
}

impl Replay<'_> {
    fn push(&mut self, step: Step) -> Option<Slot> {
        self.steps.push(step);
        (self.steps.len() <= MAX_STEPS).then(|| Slot::step(self.steps.len() - 1))
    }

    /// The address of instruction `at`'s memory operand, as a step that is not pushed yet.
    fn operand(&mut self, at: usize) -> Option<Step> {
        let instruction = self.path.get(at)?;
        let (base, index) = (instruction.memory_base(), instruction.memory_index());
        let narrow = base.is_gpr32() || index.is_gpr32();
        let mut step = Step { width: if narrow { 4 } else { 8 }, ..COPY };
        let mut displacement = instruction.memory_displacement64();
        if instruction.is_ip_rel_memory_operand() {
            step.base = Slot::IP;
            displacement = displacement.wrapping_sub(self.position);
        } else {
            step.base = self.register(base, at)?;
            step.index = self.register(index, at)?;
            step.scale = instruction.memory_index_scale() as i32;
        }
        step.displacement =
            if narrow { displacement as i32 } else { (displacement as i64).try_into().ok()? };
        if instruction.memory_segment() == Register::FS {
            step = Step { base: self.push(step)?, index: Slot::FS_BASE, ..COPY };
        }
        Some(step)
    }

    /// The value that a register had just before instruction `at`.
    fn register(&mut self, register: Register, at: usize) -> Option<Slot> {
        if register == Register::None {
            return Some(Slot::ZERO);
        }
        let sampled = slot(register)?;
        let (before, since) = self.path.split_at_checked(at)?;
        if !since.iter().any(|it| overwrites(it, register)) {
            return Some(sampled);
        }
        let writer = before.iter().rposition(|it| overwrites(it, register))?;
        let step = self.result(writer, register)?;
        self.push(step)
    }

    /// The value that instruction `at` left in `register`.
    fn result(&mut self, at: usize, register: Register) -> Option<Step> {
        let instruction = *self.path.get(at)?;
        if instruction.mnemonic() == Mnemonic::Cdqe {
            return Some(Step { base: self.register(Register::RAX, at)?, width: -4, ..COPY });
        }
        let target = instruction.op0_register();
        if target.full_register() != register.full_register() || target.size() < 4 {
            return None;
        }
        let copy = Step { width: target.size() as i8, ..COPY };
        let constant = |operand| {
            let value = instruction.try_immediate(operand).ok()?;
            if target.size() == 4 { Some(value as i32) } else { (value as i64).try_into().ok() }
        };
        Some(match (instruction.mnemonic(), constant(1)) {
            (Mnemonic::Lea, _) => Step { width: copy.width, ..self.operand(at)? },
            (Mnemonic::Mov, Some(displacement)) => Step { displacement, ..copy },
            (Mnemonic::Mov | Mnemonic::Movzx, None) => self.source(at)?,
            (Mnemonic::Movsx | Mnemonic::Movsxd, None) if target.size() == 8 => {
                let source = self.source(at)?;
                Step { width: -source.width, ..source }
            }
            (Mnemonic::Add, Some(displacement)) => {
                Step { base: self.register(target, at)?, displacement, ..copy }
            }
            (Mnemonic::Sub, Some(amount)) => Step {
                base: self.register(target, at)?,
                displacement: amount.checked_neg()?,
                ..copy
            },
            (Mnemonic::And, Some(mask)) => Step { base: self.register(target, at)?, mask, ..copy },
            (Mnemonic::Shl | Mnemonic::Sal, Some(bits @ 0..31)) => {
                Step { index: self.register(target, at)?, scale: 1 << bits, ..copy }
            }
            (Mnemonic::Add | Mnemonic::Sub, None) => {
                let scale = if instruction.mnemonic() == Mnemonic::Add { 1 } else { -1 };
                Step {
                    base: self.register(target, at)?,
                    index: self.source_slot(at)?,
                    scale,
                    ..copy
                }
            }
            (Mnemonic::Imul, None) if instruction.op_count() == 3 => {
                Step { index: self.source_slot(at)?, scale: constant(2)?, ..copy }
            }
            _ => return None,
        })
    }

    /// The second operand of instruction `at`, at its own width.
    fn source(&mut self, at: usize) -> Option<Step> {
        let instruction = *self.path.get(at)?;
        if instruction.op1_kind() == OpKind::Register {
            let register = instruction.op1_register();
            return Some(Step {
                base: self.register(register, at)?,
                width: register.size() as i8,
                ..COPY
            });
        }
        memory_access(&instruction)?;
        // The memory is read again at the sample, so nothing since may have stored to it.
        let place =
            |it: &Instruction| (it.memory_base(), it.memory_index(), it.memory_displacement64());
        let stores_there = |it: &Instruction| {
            place(it) == place(&instruction)
                && memory_access(it).is_some_and(|access| access != OpAccess::Read)
        };
        if self.path.iter().skip(at).any(stores_there) {
            return None;
        }
        let address = self.operand(at).filter(|address| address.width == 8)?;
        Some(Step { loads: 1, width: instruction.memory_size().size() as i8, ..address })
    }

    fn source_slot(&mut self, at: usize) -> Option<Slot> {
        let source = self.source(at)?;
        if source.loads == 0 { Some(source.base) } else { self.push(source) }
    }
}
