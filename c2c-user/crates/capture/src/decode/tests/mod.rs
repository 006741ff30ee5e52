mod a64;
mod x86_64;

use bytemuck::Zeroable;
use c2c_ebpf::recipe::{CHUNK, CHUNKS, Recipe, Slot, StopCause, UnknownCode, Values};
use c2c_isa::{A64, Architecture, X86_64};
use proptest::prelude::*;

use super::recipes;

const POSITION: usize = 2 * CHUNK + 8;
/// Memory holds its own address plus this.
const CONTENTS: u64 = 0x10_0000;

/// Makes a request for a recipe. The sampled address is where `after` starts.
fn unknown(before: &[u8], after: &[u8], filler: u8, cause: StopCause) -> UnknownCode {
    let mut code = [&vec![filler; POSITION - before.len()], before, after].concat();
    code.resize(CHUNK * CHUNKS, filler);
    let chunks = bytemuck::pod_read_unaligned(&code);
    UnknownCode { chunks, position: POSITION as u32, cause: cause as u32, ..Zeroable::zeroed() }
}

fn address(recipe: &Recipe, registers: impl IntoIterator<Item = (u8, u64)>) -> u64 {
    let mut values = Values::zeroed();
    registers.into_iter().for_each(|(slot, value)| values.set(Slot(slot), value));
    recipe.address(&mut values, |address, _| Some(address + CONTENTS)).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_bytes_give_steps_that_use_only_earlier_results(
        bytes in prop::collection::vec(any::<u8>(), size_of::<UnknownCode>()),
        position in 2 * CHUNK as u32..3 * CHUNK as u32,
        cause in 0..3u32,
    ) {
        let code = UnknownCode { position, cause, ..bytemuck::pod_read_unaligned(&bytes) };
        for recipe in [&X86_64 as &dyn Architecture, &A64].map(|isa| recipes(isa, &code)).concat() {
            for (index, step) in recipe.steps[..recipe.length.into()].iter().enumerate() {
                prop_assert!(step.base.0.max(step.index.0) < Slot::step(index).0);
            }
        }
    }
}
