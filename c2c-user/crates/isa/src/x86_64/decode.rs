//! Sets up iced's decoder for 64-bit code.

use iced_x86::{Decoder, DecoderOptions};

pub fn decoder(code: &[u8], address: u64) -> Decoder<'_> {
    Decoder::with_ip(64, code, address, DecoderOptions::NONE)
}
