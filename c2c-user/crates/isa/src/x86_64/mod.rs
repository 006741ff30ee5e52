//! x86-64, decoded by iced.

mod apx;
mod decode;
mod lift;
mod registers;
#[cfg(test)]
mod tests;

use decode::decoder;
use iced_x86::{Formatter, GasFormatter, InstructionInfoFactory, Mnemonic};

use crate::{Architecture, Conventions, IrInsn, Operation, SamplingTraits};

/// The length of the longest call without prefixes. A call with prefixes ends in one without.
const LONGEST_CALL: usize = 7;

/// Code that could not be read is zeros. They decode to an instruction that no compiler emits.
const UNREAD: &[u8] = &[0, 0];

/// The x86-64 architecture.
pub struct X86_64;

impl Architecture for X86_64 {
    fn lift<'a>(&self, code: &'a [u8], address: u64) -> Box<dyn Iterator<Item = IrInsn> + 'a> {
        let mut factory = InstructionInfoFactory::new();
        let mut decoder = decoder(code, address);
        Box::new(std::iter::from_fn(move || {
            let position = decoder.can_decode().then(|| decoder.position())?;
            let decoded = decoder.decode();
            let unknown = code.get(position..).filter(|_| decoded.is_invalid());
            let Some(apx) = unknown.and_then(apx::recognise) else {
                let lifted = lift::instruction(&decoded, factory.info(&decoded));
                return Some(match code.get(position..)?.starts_with(UNREAD) {
                    true => IrInsn { operation: Operation::Invalid, ..lifted },
                    false => lifted,
                });
            };
            decoder.set_position(position + apx.length).ok()?;
            decoder.set_ip(decoded.ip().wrapping_add(apx.length as u64));
            let twin = apx.twin.map(|twin| lift::instruction(&twin, factory.info(&twin)));
            Some(lift::undecodable(decoded.ip(), apx.length as u8, twin))
        }))
    }

    /// Decodes from every byte, and follows the way that most starts lead along. x86 cannot be
    /// decoded backwards, but decodings from wrong starts soon fall into step with the right one.
    fn earliest_start(&self, code: &[u8], position: usize) -> usize {
        let mut decoder = decoder(code, 0);
        let mut length = |at: usize| {
            let rest = code.get(at..).filter(|bytes| !bytes.starts_with(UNREAD))?;
            decoder.set_position(at).ok()?;
            let known = Some(decoder.decode()).filter(|it| !it.is_invalid()).map(|it| it.len());
            known.or_else(|| Some(apx::recognise(rest)?.length))
        };
        // For each position: how many starts lead there, and the busiest instruction that ends
        // there.
        let mut ways = vec![(1u32, None::<(u32, usize)>); position.min(code.len()) + 1];
        for at in 0..ways.len() - 1 {
            let traffic = ways[at].0;
            if let Some((total, best)) = length(at).and_then(|length| ways.get_mut(at + length)) {
                *total += traffic;
                if best.is_none_or(|(most, _)| traffic > most) {
                    *best = Some((traffic, at));
                }
            }
        }
        let starts = std::iter::successors(Some(position), |at| Some(ways.get(*at)?.1?.1));
        starts.last().unwrap_or(position)
    }

    fn ends_in_call(&self, code: &[u8]) -> bool {
        (2..=LONGEST_CALL.min(code.len())).any(|length| {
            let end = &code[code.len() - length..];
            let decoded = decoder(end, 0).decode();
            decoded.len() == length && decoded.mnemonic() == Mnemonic::Call
        })
    }

    fn disassemble(&self, code: &[u8], address: u64) -> String {
        let (mut formatter, mut text) = (GasFormatter::new(), String::new());
        let options = formatter.options_mut();
        options.set_uppercase_hex(false);
        options.set_branch_leading_zeros(false);
        options.set_rip_relative_addresses(true);
        options.set_first_operand_char_index(7);
        let decoded = decoder(code, address).decode();
        formatter.format(&decoded, &mut text);
        text
    }

    fn conventions(&self) -> &'static Conventions {
        &registers::CONVENTIONS
    }

    fn sampling(&self) -> &'static SamplingTraits {
        &registers::SAMPLING
    }
}
