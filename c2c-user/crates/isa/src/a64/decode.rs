//! Decodes one A64 instruction with yaxpeax.

use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{
    InstDecoder, Instruction as Decoded, Opcode, Operand as Field, ShiftStyle, SizeCode,
};

/// Every instruction has this many bytes.
pub const LENGTH: usize = 4;

pub fn decode(word: [u8; LENGTH]) -> Option<Decoded> {
    let mut decoded = InstDecoder::default().decode(&mut U8Reader::new(&word)).ok()?;
    // yaxpeax takes `uxtw` for a plain shift, even where the result is wider.
    if let [
        Field::Register(SizeCode::X, _) | Field::RegisterOrSP(SizeCode::X, _),
        _,
        Field::RegShift(style @ ShiftStyle::LSL, _, SizeCode::W, _),
        _,
    ] = &mut decoded.operands
    {
        *style = ShiftStyle::UXTW;
    }
    (decoded.opcode != Opcode::Invalid).then_some(decoded)
}

/// Returns the address that an instruction at `address` refers to by its distance, if any.
pub fn target_of(decoded: &Decoded, address: u64) -> Option<u64> {
    decoded.operands.iter().find_map(|field| match field {
        Field::PCOffset(distance) => Some(address.wrapping_add_signed(*distance)),
        _ => None,
    })
}
