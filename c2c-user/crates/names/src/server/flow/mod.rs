//! The type behind an instruction's memory operand.
//!
//! DWARF says which variable is in which register. From there, types are carried forward through
//! copies, arithmetic, spills, pointer loads and calls. Where paths join, only what holds on all of
//! them is kept.

mod execute;
mod facts;
mod graph;
mod state;
mod value;

use std::collections::BTreeSet;
use std::rc::Rc;

use execute::Execution;
use facts::{Facts, callee};
use graph::{Block, Graph};
use rustc_hash::FxHashMap;
use state::State;
use value::Edge;
pub use value::{Linear, Pointer};

use super::Unnamed;
use super::binary::Binary;
use super::dwarf::Die;

const MOST_STEPS: usize = 2_000_000;
const FUNCTIONS_KEPT: usize = 256;

/// What is known of one instruction's memory operand.
pub struct TypedOperand {
    pub size: u8,
    pub objects: Vec<Pointer>,
    /// As the linker saw it, if it is worked out from constants.
    pub address: Option<Linear>,
    /// Whether the function as a whole is a standard library's.
    pub in_library: bool,
}

/// The functions that were analysed, with the operands of their instructions by address.
#[derive(Default)]
pub struct Flows(FxHashMap<(usize, usize), FxHashMap<u64, Rc<TypedOperand>>>);

impl Flows {
    pub fn operand(
        &mut self,
        binary: &'static Binary,
        address: u64,
    ) -> Result<Rc<TypedOperand>, Unnamed> {
        let function = binary.function_at(address)?;
        if self.0.len() >= FUNCTIONS_KEPT && !self.0.contains_key(&function.identity()) {
            self.0.clear();
        }
        let operands = self
            .0
            .entry(function.identity())
            .or_insert_with(|| analyse(binary, function).unwrap_or_default());
        operands.get(&address).cloned().ok_or_else(|| "the accessing instruction could not be traced to a variable; a build with -g -Og may show one".into())
    }
}

fn analyse(binary: &'static Binary, function: Die) -> Option<FxHashMap<u64, Rc<TypedOperand>>> {
    let ranges = function.ranges();
    let never_returns = |callee: Die| callee.origins().any(|die| die.flag(gimli::DW_AT_noreturn));
    let isa = binary.elf.architecture()?;
    let graph = Graph::new(isa, &binary.elf, &ranges, |call| {
        !callee(binary, call).is_some_and(never_returns)
    })?;
    let facts = Facts::new(binary, function, ranges.first()?.start, &graph);
    let run = |block: &Block, mut state: State, observe: &mut dyn FnMut(&State, usize)| {
        for (instruction, at) in graph
            .instructions
            .get(block.instructions.clone())
            .into_iter()
            .flatten()
            .zip(block.instructions.clone())
        {
            facts.apply(&mut state, at);
            observe(&state, at);
            Execution {
                conventions: isa.conventions(),
                facts: &facts,
                state: &mut state,
                instruction,
                at,
            }
            .run();
        }
        state
    };

    let mut entering = vec![None; graph.blocks.len()];
    *entering.first_mut()? = Some(facts.on_entry(isa.conventions()));
    let (mut pending, mut steps) = (BTreeSet::from([0]), MOST_STEPS);
    while let Some(number) = pending.pop_first() {
        let block = graph.blocks.get(number)?;
        steps = steps.checked_sub(block.instructions.len() + block.successors.len())?;
        let leaving = run(block, entering.get(number)?.clone()?, &mut |_, _| {});
        for &next in &block.successors {
            let known = entering.get_mut(next)?;
            let edge = if next <= number { Edge::Loop } else { Edge::Forward };
            let met =
                known.as_ref().map_or_else(|| leaving.clone(), |known| known.meet(&leaving, edge));
            if known.as_ref() != Some(&met) {
                *known = Some(met);
                pending.insert(next);
            }
        }
    }

    let (mut operands, in_library) = (FxHashMap::default(), function.is_library());
    for (block, state) in graph.blocks.iter().zip(entering) {
        run(block, state?, &mut |state, at| {
            let Some(instruction) = graph.instructions.get(at) else { return };
            let Some((memory, size)) = instruction.memory.zip(instruction.accessed_bytes()) else {
                return;
            };
            let address = state.address(&memory);
            let fixed = (address.base == value::Base::Zero).then_some(address.at);
            operands.insert(
                instruction.address,
                Rc::new(TypedOperand {
                    size,
                    objects: facts.objects(state, at, &address),
                    address: fixed,
                    in_library,
                }),
            );
        });
    }
    Some(operands)
}
