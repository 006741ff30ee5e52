//! What is known of the addresses that a function uses and passes on.
//!
//! DWARF says which variable is in which register. From there, types are carried forward through
//! copies, arithmetic, spills, pointer loads and calls. So is what the function was given, which
//! needs no DWARF. Where paths join, only what holds on all of them is kept.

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
use c2c_symbols::ElfBinary;
use calls::CallSite;
use execute::Execution;
use graph::{Block, Graph};
use info::{FunctionInfo, callee, is_go};
use rustc_hash::FxHashMap;
use state::MachineState;
use value::{AddressInfo, Base, Edge, Symbolic};

const MAX_STEPS: usize = 2_000_000;
const FUNCTIONS_KEPT: usize = 256;
pub const UNTRACED: &str =
    "the address could not be traced to a variable; a build with -g -Og may show one";

/// One function, as far as it can be reached.
pub struct Dataflow {
    pub instructions: Vec<IrInsn>,
    /// By the address of their instruction.
    pub operands: FxHashMap<u64, AddressInfo>,
    pub exits: Vec<CallSite>,
}

impl Dataflow {
    /// The one that has a byte at this address.
    pub fn exit_at(&self, address: u64) -> Option<&CallSite> {
        self.exits
            .iter()
            .find(|it| (it.instruction.address..it.instruction.end()).contains(&address))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum FunctionKey {
    Described((usize, usize)),
    Bare(*const ElfBinary, u64),
}

/// The functions that were traced.
#[derive(Default)]
pub struct Dataflows(FxHashMap<FunctionKey, Option<Rc<Dataflow>>>);

impl Dataflows {
    /// The function at an address, with its types.
    pub fn typed(
        &mut self,
        binary: &'static ElfBinary,
        address: u64,
    ) -> Result<Rc<Dataflow>, Reason> {
        let function = binary.function_at(address)?;
        let trace = || trace(binary, Some(function), &function.ranges());
        self.get(FunctionKey::Described(function.identity()), trace).ok_or_else(|| UNTRACED.into())
    }

    pub fn untyped(
        &mut self,
        binary: &'static ElfBinary,
        extent: Range<u64>,
    ) -> Option<Rc<Dataflow>> {
        self.get(FunctionKey::Bare(binary, extent.start), || trace(binary, None, &[extent]))
    }

    fn get(
        &mut self,
        key: FunctionKey,
        trace: impl FnOnce() -> Option<Dataflow>,
    ) -> Option<Rc<Dataflow>> {
        if self.0.len() >= FUNCTIONS_KEPT && !self.0.contains_key(&key) {
            self.0.clear();
        }
        self.0.entry(key).or_insert_with(|| trace().map(Rc::new)).clone()
    }
}

fn trace(
    binary: &'static ElfBinary,
    function: Option<Die>,
    ranges: &[Range<u64>],
) -> Option<Dataflow> {
    let (isa, entry) = (binary.elf.architecture()?, ranges.first()?.start);
    let never_returns = |callee: Die| callee.origins().any(|die| die.flag(gimli::DW_AT_noreturn));
    let graph = Graph::new(isa, binary, ranges, |it| match it.flow {
        // Once its stack has grown, a Go function starts again with the same arguments.
        Flow::Jump(target) => target != Some(entry) || !is_go(binary, function),
        _ => !function.and_then(|_| callee(binary, it)).is_some_and(never_returns),
    })?;
    let info = FunctionInfo::new(binary, function, entry, &graph);
    let run =
        |block: &Block, mut state: MachineState, observe: &mut dyn FnMut(&MachineState, usize)| {
            for (instruction, at) in graph
                .instructions
                .get(block.instructions.clone())
                .into_iter()
                .flatten()
                .zip(block.instructions.clone())
            {
                info.apply(&mut state, at);
                observe(&state, at);
                Execution {
                    conventions: isa.conventions(),
                    info: &info,
                    state: &mut state,
                    instruction,
                    at,
                }
                .run();
            }
            state
        };

    let mut entering = vec![None; graph.blocks.len()];
    *entering.first_mut()? = Some(info.on_entry(isa.conventions()));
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
            let pointee = |address: &Symbolic| AddressInfo {
                objects: info.objects(state, at, address),
                address: (address.base == Base::Zero).then_some(address.at),
                argument: address.provenance.argument(),
                is_local: address.base != Base::Zero,
                in_library: binary.is_library,
            };
            let operand = instruction.memory.map(|memory| pointee(&state.address(&memory)));
            operands.extend(operand.map(|operand| (instruction.address, operand)));
            if calls::leaves(&instruction, ranges) {
                let target = calls::target(binary, &instruction, state, isa.conventions());
                let registers = state.registers().iter().map(pointee).collect();
                exits.push(CallSite { instruction, target, registers });
            }
        });
    }
    Some(Dataflow { instructions: graph.instructions, operands, exits })
}
