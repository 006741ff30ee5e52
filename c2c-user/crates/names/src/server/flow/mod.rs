//! What is known of the addresses that a function uses and passes on.
//!
//! DWARF says which variable is in which register. From there, types are carried forward through
//! copies, arithmetic, spills, pointer loads and calls. So is what the function was given, which
//! needs no DWARF. Where paths join, only what holds on all of them is kept.

mod execute;
mod exit;
mod facts;
mod graph;
mod state;
mod value;

use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;

use c2c_isa::{Flow, IrInsn};
use c2c_model::Argument;
use execute::Execution;
pub use exit::Exit;
use facts::{Facts, callee, is_go};
use graph::{Block, Graph};
use rustc_hash::FxHashMap;
use state::State;
use value::{Base, Edge, Value};
pub use value::{Linear, Pointer};

use super::Unnamed;
use super::binary::Binary;
use super::dwarf::Die;

const MAX_STEPS: usize = 2_000_000;
const FUNCTIONS_KEPT: usize = 256;
pub const UNTRACED: &str =
    "the address could not be traced to a variable; a build with -g -Og may show one";

/// What is known of the memory at an address.
#[derive(Clone)]
pub struct Pointee {
    pub objects: Vec<Pointer>,
    /// As the linker saw it, if it is worked out from constants.
    pub address: Option<Linear>,
    pub argument: Option<Argument>,
    /// Whether it is in the function's own frame.
    pub is_local: bool,
    /// Whether its types are a library's own, which mean little to the user.
    pub in_library: bool,
}

impl Pointee {
    pub fn plus(&self, bytes: i64) -> Self {
        let moved = |at: Linear| at.plus(Linear::exactly(bytes));
        Self {
            objects: self.objects.iter().map(|it| Pointer { at: moved(it.at), ..*it }).collect(),
            address: self.address.map(moved),
            argument: self
                .argument
                .map(|it| Argument { offset: it.offset.wrapping_add(bytes), ..it }),
            ..*self
        }
    }
}

/// One function, as far as it can be reached.
pub struct Trace {
    pub instructions: Vec<IrInsn>,
    /// By the address of their instruction.
    pub operands: FxHashMap<u64, Pointee>,
    pub exits: Vec<Exit>,
}

impl Trace {
    /// The one that has a byte at this address.
    pub fn exit_at(&self, address: u64) -> Option<&Exit> {
        self.exits
            .iter()
            .find(|it| (it.instruction.address..it.instruction.end()).contains(&address))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Function {
    Described((usize, usize)),
    Bare(*const Binary, u64),
}

/// The functions that were traced.
#[derive(Default)]
pub struct Flows(FxHashMap<Function, Option<Rc<Trace>>>);

impl Flows {
    /// The function at an address, with its types.
    pub fn typed(&mut self, binary: &'static Binary, address: u64) -> Result<Rc<Trace>, Unnamed> {
        let function = binary.function_at(address)?;
        let trace = || trace(binary, Some(function), &function.ranges());
        self.get(Function::Described(function.identity()), trace).ok_or_else(|| UNTRACED.into())
    }

    pub fn untyped(&mut self, binary: &'static Binary, extent: Range<u64>) -> Option<Rc<Trace>> {
        self.get(Function::Bare(binary, extent.start), || trace(binary, None, &[extent]))
    }

    fn get(&mut self, key: Function, trace: impl FnOnce() -> Option<Trace>) -> Option<Rc<Trace>> {
        if self.0.len() >= FUNCTIONS_KEPT && !self.0.contains_key(&key) {
            self.0.clear();
        }
        self.0.entry(key).or_insert_with(|| trace().map(Rc::new)).clone()
    }
}

fn trace(binary: &'static Binary, function: Option<Die>, ranges: &[Range<u64>]) -> Option<Trace> {
    let (isa, entry) = (binary.elf.architecture()?, ranges.first()?.start);
    let never_returns = |callee: Die| callee.origins().any(|die| die.flag(gimli::DW_AT_noreturn));
    let graph = Graph::new(isa, binary, ranges, |it| match it.flow {
        // Once its stack has grown, a Go function starts again with the same arguments.
        Flow::Jump(target) => target != Some(entry) || !is_go(binary, function),
        _ => !function.and_then(|_| callee(binary, it)).is_some_and(never_returns),
    })?;
    let facts = Facts::new(binary, function, entry, &graph);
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
    let (mut pending, mut steps) = (BTreeSet::from([0]), MAX_STEPS);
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

    let (mut operands, mut exits) = (FxHashMap::default(), Vec::new());
    for (block, state) in graph.blocks.iter().zip(entering) {
        run(block, state?, &mut |state, at| {
            let Some(&instruction) = graph.instructions.get(at) else { return };
            let pointee = |address: &Value| Pointee {
                objects: facts.objects(state, at, address),
                address: (address.base == Base::Zero).then_some(address.at),
                argument: address.provenance.argument(),
                is_local: address.base != Base::Zero,
                in_library: binary.is_library,
            };
            let operand = instruction.memory.map(|memory| pointee(&state.address(&memory)));
            operands.extend(operand.map(|operand| (instruction.address, operand)));
            if exit::leaves(&instruction, ranges) {
                let target = exit::target(binary, &instruction, state, isa.conventions());
                let registers = state.registers().iter().map(pointee).collect();
                exits.push(Exit { instruction, target, registers });
            }
        });
    }
    Some(Trace { instructions: graph.instructions, operands, exits })
}
