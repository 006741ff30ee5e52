//! The instructions around a sampled address.

use c2c_ebpf::recipe::{CHUNK, KEYED_CHUNKS};
use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, OpAccess, OpKind,
    Register,
};

/// An instruction's `ip` is its position in the code.
pub struct Listing {
    pub instructions: Vec<Instruction>,
    /// The index of the one at the sampled address.
    pub sampled: usize,
    /// The index of each jump, and its target.
    jumps: Vec<(usize, u64)>,
}

impl Listing {
    /// x86 cannot be decoded backwards, but decodings from wrong starts soon fall into step with
    /// the right one. So this decodes from every byte, and follows the most travelled way.
    pub fn around(code: &[u8], position: usize) -> Self {
        let mut decoder = Decoder::new(64, code, DecoderOptions::NONE);
        let mut decode = |at: usize| {
            // Unreadable code arrives as zeros.
            code.get(at..).filter(|bytes| !bytes.starts_with(&[0, 0]))?;
            decoder.set_position(at).ok()?;
            decoder.set_ip(at as u64);
            Some(decoder.decode()).filter(|instruction| !instruction.is_invalid())
        };
        // For each position: how many starts lead there, and the busiest instruction that ends there.
        let mut ways = vec![(1u32, None::<(u32, Instruction)>); position.min(code.len()) + 1];
        for at in 0..ways.len() - 1 {
            let traffic = ways[at].0;
            let Some(instruction) = decode(at) else { continue };
            if let Some((total, best)) = ways.get_mut(at + instruction.len()) {
                *total += traffic;
                if best.is_none_or(|(most, _)| traffic > most) {
                    *best = Some((traffic, instruction));
                }
            }
        }
        let ending_at = |at: usize| Some(ways.get(at)?.1?.1);
        let mut instructions: Vec<_> =
            std::iter::successors(ending_at(position), |it| ending_at(it.ip() as usize)).collect();
        instructions.reverse();
        let sampled = instructions.len();
        let first = decode(position);
        instructions.extend(std::iter::successors(first, |it| decode(it.next_ip() as usize)));
        let is_jump = |it: &Instruction| it.is_jcc_short_or_near() || it.is_jmp_short_or_near();
        let jumps = instructions.iter().enumerate().filter(|(_, it)| is_jump(it));
        let jumps = jumps.map(|(index, it)| (index, it.near_branch_target())).collect();
        Self { instructions, sampled, jumps }
    }

    /// The instruction before this one, if execution can go straight on from it.
    pub fn falls_into(&self, index: usize) -> Option<usize> {
        let previous = index.checked_sub(1)?;
        let flow = self.instructions.get(previous)?.flow_control();
        matches!(flow, FlowControl::Next | FlowControl::ConditionalBranch).then_some(previous)
    }

    pub fn jumps_to(&self, index: usize) -> impl Iterator<Item = usize> {
        let target = self.instructions.get(index).map(Instruction::ip);
        self.jumps.iter().filter(move |(_, to)| Some(*to) == target).map(|(index, _)| *index)
    }

    /// The earliest instruction that must have run if this one did.
    pub fn block_start(&self, mut index: usize) -> usize {
        while let Some(previous) = self.falls_into(index)
            && self.is_keyed(previous)
            && self.jumps_to(index).next().is_none()
        {
            index = previous;
        }
        index
    }

    /// Whether the recipe's key covers this instruction, so that a change to it is noticed.
    pub fn is_keyed(&self, index: usize) -> bool {
        let keyed = |it: &Instruction| {
            [it.ip(), it.next_ip() - 1]
                .iter()
                .all(|at| KEYED_CHUNKS.contains(&(*at as usize / CHUNK)))
        };
        self.instructions.get(index).is_some_and(keyed)
    }
}

/// What an instruction does to its memory operand. Pushes and pops do not count, and neither does
/// the kernel's per-CPU data: neither is shared.
pub fn memory_access(instruction: &Instruction) -> Option<OpAccess> {
    let operand = instruction.op_kinds().position(|kind| kind == OpKind::Memory)?;
    let access = InstructionInfoFactory::new().info(instruction).op_access(operand as u32);
    let counts = !matches!(access, OpAccess::None | OpAccess::NoMemAccess)
        && instruction.flow_control() == FlowControl::Next
        && instruction.memory_segment() != Register::GS;
    counts.then_some(access)
}
