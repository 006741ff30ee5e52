//! x86-64, decoded by iced.

mod apx;
mod lift;
mod registers;
#[cfg(test)]
mod tests;

use iced_x86::{
    Decoder, DecoderOptions, Formatter, GasFormatter, InstructionInfoFactory, Mnemonic,
};

use crate::{Architecture, Conventions, IrInsn, Operation, SamplingTraits};

const BITNESS: u32 = 64;
/// Without its prefixes, each of which leaves a shorter call behind it.
const LONGEST_CALL: usize = 7;

/// Code that could not be read. As an instruction, no compiler has a use for it.
const UNREAD: &[u8] = &[0, 0];

pub struct X86_64;

impl Architecture for X86_64 {
    fn lift<'a>(&self, code: &'a [u8], address: u64) -> Box<dyn Iterator<Item = IrInsn> + 'a> {
        let mut factory = InstructionInfoFactory::new();
        let mut decoder = Decoder::with_ip(BITNESS, code, address, DecoderOptions::NONE);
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

    /// x86 cannot be decoded backwards, but decodings from wrong starts soon fall into step with
    /// the right one. So this decodes from every byte, and follows the most travelled way.
    fn earliest_start(&self, code: &[u8], position: usize) -> usize {
        let mut decoder = Decoder::new(BITNESS, code, DecoderOptions::NONE);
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
            let decoded = Decoder::new(BITNESS, end, DecoderOptions::NONE).decode();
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
        let decoded = Decoder::with_ip(BITNESS, code, address, DecoderOptions::NONE).decode();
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
