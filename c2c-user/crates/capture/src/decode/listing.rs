//! Decodes the instructions around a sampled address, and answers questions about their control
//! flow.

use c2c_ebpf::recipe::{CHUNK, KEYED_CHUNKS, Slot, UnknownCode};
use c2c_isa::{
    Anchor, Architecture, Conventions, Expression, Flow, IrInsn, IrOperand, Operation, Register,
};
use c2c_model::AccessKind;

/// Arm promises progress only to a pair of exclusives that lies within 128 bytes.
const LONGEST_PAIR: usize = 32;

/// The decoded code around a sample. An instruction's address here is its position in the copied
/// bytes, and not its address in the target.
pub struct CodeListing<'a> {
    pub instructions: Vec<IrInsn>,
    /// The position of the sampled address.
    pub position: u64,
    /// The index of the instruction at the sampled address.
    pub sampled: usize,
    pub conventions: &'static Conventions,
    pub isa: &'a dyn Architecture,
    unknown: &'a UnknownCode,
    /// The addresses of the calls that stand for an atomic instruction, and are listed as it.
    outlined: Vec<u64>,
    /// The index of each jump, and its target.
    jumps: Vec<(usize, u64)>,
}

impl<'a> CodeListing<'a> {
    pub fn around(isa: &'a dyn Architecture, unknown: &'a UnknownCode) -> Self {
        let (code, position) = (bytemuck::bytes_of(&unknown.chunks), u64::from(unknown.position));
        let from = |at: u64| isa.lift(code.get(at as usize..).unwrap_or_default(), at);
        let start = isa.earliest_start(code, position as usize) as u64;
        let mut instructions: Vec<_> = from(start).take_while(IrInsn::is_valid).collect();
        let last_call = from(unknown.call.position).next().filter(|_| unknown.call.position != 0);
        let (callee, mut outlined) = (last_call.map(|it| it.flow), Vec::new());
        for call in instructions.iter_mut().filter(|it| Some(it.flow) == callee) {
            let atomic = isa.outlined_atomic(call, bytemuck::bytes_of(&unknown.call.callee));
            outlined.extend(atomic.map(|it| it.address));
            *call = atomic.unwrap_or(*call);
        }
        let sampled = instructions.partition_point(|it| it.address < position);
        let jumps = instructions.iter().enumerate().filter_map(|(index, it)| match it.flow {
            Flow::Jump(Some(target)) | Flow::Branch(target) => Some((index, target)),
            _ => None,
        });
        let jumps = jumps.collect();
        let conventions = isa.conventions();
        Self { instructions, position, sampled, conventions, isa, unknown, outlined, jumps }
    }

    /// Returns the instruction at an address, even if the listing ended earlier, at data or at a
    /// trap.
    pub fn at(&self, address: u64) -> Option<IrInsn> {
        let listed = self.instructions.iter().find(|it| it.address == address).copied();
        let code = bytemuck::bytes_of(&self.unknown.chunks).get(address as usize..);
        listed.or_else(|| self.isa.lift(code?, address).next())
    }

    /// Returns the code of the function that has just returned to an instruction. That needs the
    /// link register to show the call, and the function to run straight to its end.
    pub fn returned_to(&self, index: usize) -> Option<Vec<IrInsn>> {
        let call = self.instructions.get(index.checked_sub(1)?)?;
        let Flow::Call(Some(callee)) = call.flow else { return None };
        (call.address == self.unknown.call.position && call.address != 0).then_some(())?;
        let mut code: Vec<_> =
            self.isa.lift(bytemuck::bytes_of(&self.unknown.call.callee), callee).collect();
        code.truncate(code.iter().position(|it| it.flow != Flow::Next)? + 1);
        (code.last()?.flow == Flow::Return).then_some(code)
    }

    pub fn is_outlined(&self, instruction: &IrInsn) -> bool {
        self.outlined.contains(&instruction.address)
    }

    /// Returns whether an access is half of a pair of exclusives. A load-exclusive with no store
    /// after it only waits for a change.
    pub fn is_in_exclusive_pair(&self, access: &IrInsn) -> bool {
        let from_here = self.instructions.iter().skip_while(|it| it.address < access.address);
        matches!(access.operation, Operation::LoadExclusive | Operation::StoreExclusive)
            && (from_here.take(LONGEST_PAIR))
                .any(|it| it.operation == Operation::StoreExclusive && place(it) == place(access))
    }

    /// Returns the index of the previous instruction, if execution can go straight on from it.
    pub fn falls_into(&self, index: usize) -> Option<usize> {
        let previous = index.checked_sub(1)?;
        let flow = self.instructions.get(previous)?.flow;
        matches!(flow, Flow::Next | Flow::Branch(_)).then_some(previous)
    }

    /// Returns the indexes of the jumps to an instruction.
    pub fn jumps_to(&self, index: usize) -> impl Iterator<Item = usize> {
        let target = self.instructions.get(index).map(|it| it.address);
        self.jumps.iter().filter(move |(_, to)| Some(*to) == target).map(|(index, _)| *index)
    }

    /// Finds the nearest jump through a table at a fixed address, and returns the table and the
    /// index register. Code that is not position-independent has such a jump for a `switch`.
    pub fn jump_table(&self) -> Option<(i32, Slot)> {
        let jumps = self.instructions.iter().filter(|it| it.flow == Flow::Jump(None));
        let tables = jumps.filter_map(|jump| {
            let table = jump.memory.filter(|it| {
                (it.anchor, it.base, it.scale) == (Anchor::Zero, IrOperand::Constant(0), 8)
            })?;
            let index = self.conventions.saved_word(table.index.register()?)?;
            let distance = jump.address.abs_diff(self.position);
            Some((distance, (table.displacement.try_into().ok()?, Slot(index))))
        });
        tables.min_by_key(|(distance, _)| *distance).map(|(_, table)| table)
    }

    /// Returns the instructions of the innermost loop that holds an instruction.
    pub fn loop_around(&self, index: usize) -> Option<&[IrInsn]> {
        let address = self.instructions.get(index)?.address;
        let &(end, target) = self.jumps.iter().find(|(at, to)| *at > index && *to <= address)?;
        let start = self.instructions.iter().position(|it| it.address == target)?;
        self.instructions.get(start..=end)
    }

    /// Returns whether the sample stopped straight code part-way, in loops that access memory. An
    /// emulator stops code only at its jumps, and so never at a stalled access.
    pub fn stops_among_accesses(&self) -> bool {
        let Some(sampled) = self.instructions.get(self.sampled) else { return false };
        let goes_on = |it: &IrInsn| it.flow == Flow::Next;
        let is_part_way = self.instructions[..self.sampled].last().is_some_and(goes_on)
            && self.jumps_to(self.sampled).next().is_none();
        let loops =
            self.jumps.iter().filter(|(at, to)| *at >= self.sampled && *to <= sampled.address);
        // With no loop in view, all of the code is in one.
        let (end, start) =
            loops.copied().reduce(|a, b| (a.0.max(b.0), a.1.min(b.1))).unwrap_or((usize::MAX, 0));
        let inside = self.instructions.iter().take(end).filter(|it| it.address >= start);
        is_part_way && inside.filter_map(memory_access).next().is_some()
    }

    /// Returns whether a jump back to `top` closes a loop that the code just above `top` is no part
    /// of. Compilers also jump back to where the two arms of an `if` meet.
    pub fn closes_loop(&self, jump: usize, top: usize) -> bool {
        let above = self.falls_into(top).map(|last| self.block_start(last));
        let is_inside = |start| self.jumps_to(start).any(|from| (top..jump).contains(&from));
        self.runs_forward(top, jump) && !above.is_some_and(is_inside)
    }

    /// Returns whether execution can get from one instruction to another with no jump backwards.
    fn runs_forward(&self, from: usize, to: usize) -> bool {
        let Some([between @ .., end]) = self.instructions.get(from..=to) else { return false };
        let mut furthest = 0;
        between.iter().all(|it| {
            match it.flow {
                Flow::Jump(Some(target)) | Flow::Branch(target) if target <= end.address => {
                    furthest = furthest.max(target);
                }
                Flow::Jump(None) => furthest = end.address,
                _ => {}
            }
            matches!(it.flow, Flow::Next | Flow::Branch(_) | Flow::Call(_)) || furthest > it.address
        })
    }

    /// Returns the earliest instruction that must have run if the one at `index` did.
    pub fn block_start(&self, mut index: usize) -> usize {
        while let Some(previous) = self.falls_into(index)
            && self.is_keyed(previous)
            && self.jumps_to(index).next().is_none()
        {
            index = previous;
        }
        index
    }

    /// Returns whether the recipe's key covers an instruction, so that a change to it is noticed.
    pub fn is_keyed(&self, index: usize) -> bool {
        let keyed = |at: u64| KEYED_CHUNKS.contains(&(at as usize / CHUNK));
        self.instructions.get(index).is_some_and(|it| keyed(it.address) && keyed(it.end() - 1))
    }
}

/// Returns what an instruction does to its memory operand. Pushes, pops and the kernel's per-CPU
/// data do not count, since they are not shared.
pub fn memory_access(instruction: &IrInsn) -> Option<AccessKind> {
    let memory = instruction.memory?;
    memory.access.filter(|_| instruction.flow == Flow::Next && memory.anchor != Anchor::Cpu)
}

/// Returns a value that is equal for instructions that compute their address in the same way.
pub fn place(instruction: &IrInsn) -> Option<(IrOperand, IrOperand, i64)> {
    instruction.memory.map(|memory| (memory.base, memory.index, memory.displacement))
}

/// Returns what an instruction adds to a register, and at what width, if it does nothing else to
/// it.
pub fn movement(instruction: &IrInsn, register: Register) -> Option<(IrOperand, i8)> {
    match (instruction.advance, instruction.operation) {
        (Some(it), _) if it.register == register => Some((IrOperand::Constant(it.bytes.into()), 8)),
        (_, Operation::Assign { to, value: Expression::Add(from, by) }) if to == from => {
            let IrOperand::Register { bytes: bytes @ 4.., .. } = to else { return None };
            let is_known = matches!(by, IrOperand::Constant(_) | IrOperand::Register { .. });
            (to.register() == Some(register) && is_known).then_some((by, bytes as i8))
        }
        _ => None,
    }
}
