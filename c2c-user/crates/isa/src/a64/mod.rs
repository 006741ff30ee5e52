//! A64, the instructions of Arm64, decoded by yaxpeax.

mod arithmetic;
mod decode;
mod lift;
mod memory;
mod outlined;
mod registers;
#[cfg(test)]
mod tests;

use decode::{LENGTH, decode, target_of};

use crate::{Architecture, Conventions, HelperProgress, IrInsn, Operation, SamplingTraits};

/// The 64-bit Arm architecture.
pub struct A64;

impl Architecture for A64 {
    fn lift<'a>(&self, code: &'a [u8], address: u64) -> Box<dyn Iterator<Item = IrInsn> + 'a> {
        Box::new(lift::all(code, address))
    }

    fn earliest_start(&self, code: &[u8], position: usize) -> usize {
        let earlier = code.get(..position).unwrap_or_default().as_rchunks().1.iter().rev();
        position - LENGTH * earlier.take_while(|it| lift::instruction(**it, 0).is_valid()).count()
    }

    fn ends_in_call(&self, code: &[u8]) -> bool {
        code.last_chunk().is_some_and(|it| lift::instruction(*it, 0).operation == Operation::Call)
    }

    fn disassemble(&self, code: &[u8], address: u64) -> String {
        let Some(&word) = code.first_chunk() else { return String::new() };
        let Some(decoded) = decode(word) else {
            return format!(".inst  {:#010x}", u32::from_le_bytes(word));
        };
        let mut text = decoded.to_string();
        // yaxpeax ends with the distance to a target, after a dollar sign.
        let target = lift::instruction(word, address).page().map(|(_, page)| page);
        if let Some((at, target)) = text.find('$').zip(target.or(target_of(&decoded, address))) {
            text.replace_range(at.., &format!("{target:#x}"));
        }
        text.split_once(' ').map_or(text.clone(), |(name, rest)| format!("{name:<6} {rest}"))
    }

    fn outlined_atomic(&self, call: &IrInsn, callee: &[u8]) -> Option<IrInsn> {
        outlined::as_instruction(call, callee)
    }

    fn within_helper(&self, code: &[u8], position: usize) -> Option<HelperProgress> {
        outlined::progress(code, position)
    }

    fn conventions(&self) -> &'static Conventions {
        &registers::CONVENTIONS
    }

    fn sampling(&self) -> &'static SamplingTraits {
        &registers::SAMPLING
    }
}
