//! Works out what is known of the addresses that a function uses and passes on.
//!
//! DWARF says which variable is in which register. From there, a dataflow analysis carries types
//! forward through copies, arithmetic, spills, pointer loads and calls. It also tracks the
//! function's arguments, which needs no DWARF. Where paths join, only what holds on all of them is
//! kept.

pub mod calls;
mod execute;
mod graph;
mod info;
mod state;
pub mod value;

use std::collections::BTreeSet;
use std::hash::Hash;
use std::ops::Range;
use std::rc::Rc;

use c2c_dwarf::Die;
use c2c_isa::{Flow, IrInsn};
use c2c_names_wire::Reason;
use c2c_symbols::{BinaryRef, ElfBinary};
use calls::CallSite;
use execute::Execution;
use graph::{Block, Graph};
use info::{FunctionInfo, callee, is_go};
use rustc_hash::FxHashMap;
use state::MachineState;
use value::{AddressInfo, Base, Edge, Symbolic};

const MAX_STEPS: usize = 2_000_000;
const MAX_FUNCTIONS: usize = 256;
pub const UNTRACED: &str =
    "the address could not be traced to a variable; a build with -g -Og may show one";

/// The result of analysing one function. Code that cannot be reached has no operands or calls here.
pub struct Dataflow {
    pub instructions: Vec<IrInsn>,
    /// What is known of each memory operand, by the address of its instruction.
    pub operands: FxHashMap<u64, AddressInfo>,
    pub calls: Vec<CallSite>,
}

impl Dataflow {
    /// Returns the call whose instruction has a byte at this address.
    pub fn call_at(&self, address: u64) -> Option<&CallSite> {
        let covers = |it: &IrInsn| (it.address..it.end()).contains(&address);
        self.calls.iter().find(|call| covers(&call.instruction))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum FunctionKey {
    Described((usize, usize)),
    Bare(*const ElfBinary, u64),
}

/// Analyses functions on demand, and caches the results.
#[derive(Default)]
pub struct Dataflows(FxHashMap<FunctionKey, Option<Rc<Dataflow>>>);

impl Dataflows {
    /// Analyses the function at an address, with the types that DWARF gives its variables.
    pub fn typed(&mut self, binary: BinaryRef, address: u64) -> Result<Rc<Dataflow>, Reason> {
        let function = binary.function_at(address)?;
        let run = || analyse(binary, Some(function), &function.ranges());
        self.get(FunctionKey::Described(function.identity()), run).ok_or_else(|| UNTRACED.into())
    }

    pub fn untyped(&mut self, binary: BinaryRef, extent: Range<u64>) -> Option<Rc<Dataflow>> {
        self.get(FunctionKey::Bare(binary, extent.start), || analyse(binary, None, &[extent]))
    }

    fn get(
        &mut self,
        key: FunctionKey,
        run: impl FnOnce() -> Option<Dataflow>,
    ) -> Option<Rc<Dataflow>> {
        if self.0.len() >= MAX_FUNCTIONS && !self.0.contains_key(&key) {
            self.0.clear();
        }
        self.0.entry(key).or_insert_with(|| run().map(Rc::new)).clone()
    }
}

fn analyse(binary: BinaryRef, function: Option<Die>, ranges: &[Range<u64>]) -> Option<Dataflow> {
    let (conventions, entry) = (binary.elf.architecture()?.conventions(), ranges.first()?.start);
    let never_returns = |callee: Die| callee.origins().any(|die| die.flag(gimli::DW_AT_noreturn));
    let graph = Graph::new(binary, ranges, |it| match it.flow {
        // Once its stack has grown, a Go function starts again with the same arguments.
        Flow::Jump(target) => target != Some(entry) || !is_go(binary, function),
        _ => !function.and_then(|_| callee(binary, it)).is_some_and(never_returns),
    })?;
    let info = FunctionInfo::new(binary, function, &graph);
    let run =
        |block: &Block, mut state: MachineState, observe: &mut dyn FnMut(&MachineState, usize)| {
            for at in block.instructions.clone() {
                let Some(instruction) = graph.instructions.get(at) else { break };
                info.apply(&mut state, at);
                observe(&state, at);
                Execution { conventions, info: &info, state: &mut state, instruction, at }.run();
            }
            state
        };

    let mut entering = vec![None; graph.blocks.len()];
    *entering.first_mut()? = Some(info.on_entry(conventions));
    let (mut pending, mut steps) = (BTreeSet::from([0]), MAX_STEPS);
    while let Some(number) = pending.pop_first() {
        let block = graph.blocks.get(number)?;
        steps = steps.checked_sub(block.instructions.len() + block.successors.len())?;
        let leaving = run(block, entering.get(number)?.clone()?, &mut |_, _| {});
        for &next in &block.successors {
            let known = entering.get_mut(next)?;
            let edge = if next <= number { Edge::Loop } else { Edge::Forward };
            let met = known.as_ref().map_or_else(|| leaving.clone(), |it| it.meet(&leaving, edge));
            if known.as_ref() != Some(&met) {
                *known = Some(met);
                pending.insert(next);
            }
        }
    }

    let (mut operands, mut calls) = (FxHashMap::default(), Vec::new());
    for (block, state) in graph.blocks.iter().zip(entering) {
        run(block, state?, &mut |state, at| {
            let Some(&instruction) = graph.instructions.get(at) else { return };
            let describe = |address: &Symbolic| AddressInfo {
                objects: info.objects(state, at, address),
                address: (address.base == Base::Zero).then_some(address.at),
                argument: address.provenance.argument(),
                is_local: address.base != Base::Zero,
                in_library: binary.is_library,
            };
            let operand = instruction.memory.map(|memory| describe(&state.address(&memory)));
            operands.extend(operand.map(|operand| (instruction.address, operand)));
            if calls::leaves(&instruction, ranges) {
                let target = calls::target(binary, &instruction, state);
                let registers = state.registers.iter().map(describe).collect();
                calls.push(CallSite { instruction, target, registers });
            }
        });
    }
    Some(Dataflow { instructions: graph.instructions, operands, calls })
}
