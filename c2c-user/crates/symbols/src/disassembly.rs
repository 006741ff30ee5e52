//! Disassembles the instructions around an access.

use c2c_isa::{Flow, IrInsn};
use c2c_model::{Address, Disassembled, Disassembly, Text};

use crate::binary::ElfBinary;
use crate::source_frame::by_frames;

/// A function of more instructions than this is shown only for `ON_EACH_SIDE` around the access.
const WHOLE_FUNCTION: usize = 96;
const ON_EACH_SIDE: usize = 24;
const MAX_FUNCTION_BYTES: u64 = 4 << 20;

pub fn disassemble(binary: &ElfBinary, address: u64, with_lines: bool) -> Option<Disassembly> {
    let architecture = binary.elf.architecture()?;
    let extent = binary.extent_at(address).filter(|it| it.end - it.start <= MAX_FUNCTION_BYTES)?;
    let lifted = architecture.lift(binary.code_at(extent.start)?, extent.start);
    let all: Vec<_> = lifted.take_while(|it| it.address < extent.end).collect();
    let asked = all.iter().position(|it| address < it.end())?;
    let reach = if all.len() <= WHOLE_FUNCTION { WHOLE_FUNCTION } else { ON_EACH_SIDE };
    let describe = |(index, instruction): (usize, &IrInsn)| {
        let IrInsn { address, length, .. } = *instruction;
        let mut text = architecture.disassemble(binary.code_at(address)?, address);
        text.extend(
            target(binary, instruction, &all[..index]).map(|name| format!("  <{name:.60}>")),
        );
        let frames = with_lines.then(|| binary.frames(address).ok());
        let source = frames.flatten().and_then(|frames| by_frames(&frames).source);
        Some(Disassembled { address: Address(address), length, text: text.into(), source })
    };
    let shown = all.iter().enumerate().take(asked + reach + 1).skip(asked.saturating_sub(reach));
    Some(Disassembly {
        function: binary.symbol(address).map(|symbol| Text::from(&*symbol.name)),
        start: Address(extent.start),
        asked: Address(all[asked].address),
        instructions: shown.filter_map(describe).collect(),
    })
}

/// Names the function that an instruction calls, or the variable that it accesses.
fn target(binary: &ElfBinary, instruction: &IrInsn, earlier: &[IrInsn]) -> Option<String> {
    let mut blocks = earlier.rsplit(|it| it.flow != Flow::Next);
    let address = match instruction.flow {
        Flow::Call(Some(target)) => target,
        _ => instruction.fixed_address_after(blocks.next()?)?,
    };
    let symbol = binary.symbol(address)?;
    Some(match symbol.offset {
        0 => symbol.name.into_owned(),
        offset => format!("{}+{offset:#x}", symbol.name),
    })
}
