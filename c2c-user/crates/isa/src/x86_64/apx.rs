//! Recognises instructions of Intel's APX extension, which iced does not know. Without its prefix,
//! such an instruction would pass for an older one with other registers. So we have to find its
//! length, though not its meaning.

use iced_x86::Instruction as Decoded;

use super::decode::decoder;

const REX2: u8 = 0xd5;
const EVEX: u8 = 0x62;
const LONGEST: usize = 15;

/// What can be told about an APX instruction.
pub struct Apx {
    pub length: usize,
    /// An instruction that does the same with other registers, if there is one.
    pub twin: Option<Decoded>,
}

/// Returns the APX instruction that `code` starts with. Call it where iced finds the code invalid.
pub fn recognise(code: &[u8]) -> Option<Apx> {
    let code = code.get(..LONGEST).unwrap_or(code);
    let is_prefix =
        |byte| matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3);
    let (prefixes, rest) = code.split_at(code.iter().position(|byte| !is_prefix(*byte))?);
    let apx = match *rest {
        [REX2, payload, opcode, ref operands @ ..] => {
            let escape: &[u8] = if payload & 0x80 == 0 { &[] } else { &[0x0f] };
            // It must be the last prefix.
            let follows = is_prefix(opcode) || matches!(opcode, 0x0f | 0x40..=0x4f);
            (!follows || !escape.is_empty()).then_some(())?;
            let twin =
                decode(&[prefixes, &[0x40 | payload & 0xf], escape, &[opcode], operands].concat())?;
            Apx { length: twin.len() + 1 - escape.len(), twin: Some(twin) }
        }
        [EVEX, first, second, _, opcode, ref operands @ ..] => {
            // Any instruction's operand bytes are as long as those of a load.
            let operand_bytes = decode(&[&[0x8b], operands].concat())?.len() - 1;
            let immediate = immediate_bytes(first & 7, opcode, second, *operands.first()?)?;
            Apx { length: prefixes.len() + 5 + operand_bytes + immediate, twin: None }
        }
        _ => return None,
    };
    (apx.length <= code.len()).then_some(apx)
}

/// Returns the length of an EVEX instruction's immediate, or `None` if its opcode map does not
/// exist.
fn immediate_bytes(map: u8, opcode: u8, sizes: u8, operands: u8) -> Option<usize> {
    let wide = if sizes & 0x83 == 1 { 2 } else { 4 };
    let is_test = operands >> 3 & 7 < 2;
    Some(match (map, opcode) {
        (0, _) => return None,
        (1, 0x70..=0x73 | 0xc2 | 0xc4..=0xc6) | (3, _) => 1,
        (4, 0x24 | 0x2c | 0x6b | 0x80 | 0x83 | 0xc0 | 0xc1) => 1,
        (4, 0xf6) if is_test => 1,
        (4, 0x69 | 0x81) => wide,
        (4, 0xf7) if is_test => wide,
        (7, _) => 4,
        _ => 0,
    })
}

fn decode(code: &[u8]) -> Option<Decoded> {
    Some(decoder(code, 0).decode()).filter(|it| !it.is_invalid())
}
