//! x86-64, decoded by iced.

mod lift;
mod registers;
#[cfg(test)]
mod tests;

use iced_x86::{Decoder, DecoderOptions, InstructionInfoFactory};

use crate::{Architecture, Conventions, Instruction};

const BITNESS: u32 = 64;

pub struct X86_64;

impl Architecture for X86_64 {
    fn lift<'a>(&self, code: &'a [u8], address: u64) -> Box<dyn Iterator<Item = Instruction> + 'a> {
        let mut factory = InstructionInfoFactory::new();
        let decoded = Decoder::with_ip(BITNESS, code, address, DecoderOptions::NONE).into_iter();
        Box::new(decoded.map(move |it| lift::instruction(&it, factory.info(&it))))
    }

    /// x86 cannot be decoded backwards, but decodings from wrong starts soon fall into step with
    /// the right one. So this decodes from every byte, and follows the most travelled way.
    fn earliest_start(&self, code: &[u8], position: usize) -> usize {
        let mut decoder = Decoder::new(BITNESS, code, DecoderOptions::NONE);
        let mut length = |at: usize| {
            code.get(at..).filter(|bytes| !bytes.starts_with(&[0, 0]))?;
            decoder.set_position(at).ok()?;
            Some(decoder.decode()).filter(|it| !it.is_invalid()).map(|it| it.len())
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

    fn conventions(&self) -> &'static Conventions {
        &registers::CONVENTIONS
    }
}
