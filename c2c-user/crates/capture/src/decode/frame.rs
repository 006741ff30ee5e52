//! Where a small function keeps its return address, found by reading on to its `ret`.
//!
//! Unoptimised Rust calls its atomics instead of inlining them, and keeps no frame pointers, so
//! this is the only way to the line that the user wrote.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Mnemonic, Register};

use super::steps::overwrites;

const MOST_INSTRUCTIONS: usize = 24;

/// How far the stack pointer moves from `position` until just after the return.
pub fn bytes_to_return(code: &[u8], mut position: usize) -> Option<u16> {
    let mut depth = 0i64;
    for _ in 0..MOST_INSTRUCTIONS {
        let instruction =
            Decoder::with_ip(64, code.get(position..)?, position as u64, DecoderOptions::NONE)
                .decode();
        let amount = || instruction.try_immediate(1).ok().map(|bytes| i64::from(bytes as i32));
        depth += match instruction.mnemonic() {
            Mnemonic::Add if instruction.op0_register() == Register::RSP => amount()?,
            Mnemonic::Pop | Mnemonic::Push | Mnemonic::Ret => {
                instruction.stack_pointer_increment().into()
            }
            _ if overwrites(&instruction, Register::RSP) => return None,
            _ => 0,
        };
        // Every way to a `ret` frees the same frame, and a jump forward gets there soonest.
        position = match instruction.flow_control() {
            FlowControl::Return => return depth.try_into().ok(),
            FlowControl::Next => instruction.next_ip(),
            FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch => {
                Some(instruction.near_branch_target())
                    .filter(|target| *target > instruction.ip())?
            }
            _ => return None,
        } as usize;
    }
    None
}
