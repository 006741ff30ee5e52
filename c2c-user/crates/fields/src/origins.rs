//! Follows an accessed address out through the calls that passed it on as an argument. This needs
//! no debug information, so it is done while the libraries are at hand, and types can be added
//! later.

use c2c_model::{Argument, ArgumentOrigin};
use c2c_names_wire::{CodeSite, Origins, PathOffset};
use c2c_symbols::{BinaryRef, LinkTarget, Loader};

use crate::flow::Dataflows;

/// A stack does not show a function that ended in a tail call, but its code may move the address.
/// This many such calls are followed.
const MAX_TAIL_CALLS: u8 = 3;

/// A function, and how the accessed address follows from its arguments.
#[derive(Clone, Copy)]
struct Callee {
    binary: BinaryRef,
    start: u64,
    argument: Argument,
}

/// The tail calls that lead from a function's start to a callee.
#[derive(Clone)]
struct JumpChain {
    /// The jumps are listed from the last one to the first.
    jumps: Vec<ArgumentOrigin<u64>>,
    /// The argument that the address follows from. This is `None` if the function works the address
    /// out for itself.
    argument: Option<Argument>,
}

impl Dataflows {
    /// Returns the calls that passed on the address which the first site of `path` accesses. The
    /// other sites are its callers, innermost first.
    pub fn origins(&mut self, loader: &mut Loader, path: &[CodeSite]) -> Origins {
        let mut origins = Vec::new();
        self.follow(loader, path, &mut origins);
        origins
    }

    fn follow(&mut self, loader: &mut Loader, path: &[CodeSite], into: &mut Origins) -> Option<()> {
        let (binary, mut inner) = loader.locate(path.first()?).ok()?;
        let extent = binary.extent_at(inner)?;
        let argument = self.untyped(binary, extent.clone())?.operands.get(&inner)?.argument?;
        let mut callee = Callee { binary, start: extent.start, argument };
        for (frame, site) in path.iter().enumerate().skip(1) {
            let (binary, address) = loader.locate(site).ok()?;
            let extent = binary.extent_at(address)?;
            let flow = self.untyped(binary, extent.clone())?;
            let call = flow.call_at(address)?;
            // A jump's place is given relative to the frame that is in the same file.
            let (chain, (beside, known)) = match call.target? {
                LinkTarget::Own(start) => (self.chain(binary, start, callee, 0)?, (frame, address)),
                LinkTarget::Imported(name) => {
                    (self.chain_from_export(name, callee, 0)?, (frame - 1, inner))
                }
            };
            into.extend(chain.jumps.iter().map(|&ArgumentOrigin { call, argument }| {
                let distance = call.wrapping_sub(known).cast_signed();
                ArgumentOrigin { call: PathOffset { frame: beside, distance }, argument }
            }));
            let given = chain.argument?;
            into.push(ArgumentOrigin { call: PathOffset { frame, distance: 0 }, argument: given });
            let argument = call.passed(given)?.argument?;
            (callee, inner) = (Callee { binary, start: extent.start, argument }, address);
        }
        Some(())
    }

    /// Finds the chain from a function that the callee's file exports by this name.
    fn chain_from_export(&mut self, name: &[u8], callee: Callee, depth: u8) -> Option<JumpChain> {
        let starts = callee.binary.elf.exported(name);
        agreed(starts.filter_map(|start| self.chain(callee.binary, start, callee, depth)).collect())
    }

    fn chain(&mut self, binary: BinaryRef, start: u64, to: Callee, depth: u8) -> Option<JumpChain> {
        if std::ptr::eq(binary, to.binary) && start == to.start {
            return Some(JumpChain { jumps: Vec::new(), argument: Some(to.argument) });
        }
        let extent =
            binary.extent_at(start).filter(|it| it.start == start && depth < MAX_TAIL_CALLS)?;
        let flow = self.untyped(binary, extent)?;
        let chains = flow.calls.iter().filter(|call| !call.is_call()).filter_map(|jump| {
            let mut chain = match jump.target? {
                LinkTarget::Own(next) => self.chain(binary, next, to, depth + 1)?,
                // A chain keeps only the jumps of one file.
                LinkTarget::Imported(name) => {
                    JumpChain { jumps: Vec::new(), ..self.chain_from_export(name, to, depth + 1)? }
                }
            };
            if let Some(argument) = chain.argument {
                chain.jumps.push(ArgumentOrigin { call: jump.instruction.address, argument });
                chain.argument = jump.passed(argument)?.argument;
            }
            Some(chain)
        });
        agreed(chains.collect())
    }
}

/// Returns what holds whichever of several chains was taken.
fn agreed(mut chains: Vec<JumpChain>) -> Option<JumpChain> {
    let chain = chains.pop()?;
    let argument =
        chain.argument.filter(|_| chains.iter().all(|other| other.argument == chain.argument));
    let is_only = chains.iter().all(|other| other.jumps == chain.jumps);
    Some(JumpChain { jumps: if is_only { chain.jumps } else { Vec::new() }, argument })
}
