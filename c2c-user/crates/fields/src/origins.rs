//! Follows an accessed address out through the calls that passed it on. This needs only the code,
//! so it is done where the libraries are, and the types can come later.

use c2c_model::{Argument, ArgumentOrigin};
use c2c_names_wire::{CodeSite, PathOffset};
use c2c_symbols::{ElfBinary, LinkTarget, Loader};

use crate::flow::Dataflows;

/// A stack does not show a function that ended in a jump, but its code may move the address.
const MAX_TAIL_CALLS: usize = 3;

/// A function, and how the accessed address follows from what it is given.
#[derive(Clone, Copy)]
struct Callee {
    binary: &'static ElfBinary,
    start: u64,
    argument: Argument,
}

/// The way from a function's start to a callee.
#[derive(Clone)]
struct JumpChain {
    /// Its jumps, the last one first.
    jumps: Vec<ArgumentOrigin<u64>>,
    /// Unset if the function works the address out for itself.
    argument: Option<Argument>,
}

impl Dataflows {
    /// Returns the calls that passed on the address which the first site of `path` accesses. The
    /// other sites are its callers, innermost first.
    pub fn origins(
        &mut self,
        loader: &mut Loader,
        path: &[CodeSite],
    ) -> Vec<ArgumentOrigin<PathOffset>> {
        let mut origins = Vec::new();
        self.follow(loader, path, &mut origins);
        origins
    }

    fn follow(
        &mut self,
        loader: &mut Loader,
        path: &[CodeSite],
        origins: &mut Vec<ArgumentOrigin<PathOffset>>,
    ) -> Option<()> {
        let (binary, mut inner) = loader.locate(path.first()?).ok()?;
        let extent = binary.extent_at(inner)?;
        let argument = self.untyped(binary, extent.clone())?.operands.get(&inner)?.argument?;
        let mut callee = Callee { binary, start: extent.start, argument };
        for (frame, site) in path.iter().enumerate().skip(1) {
            let (binary, address) = loader.locate(site).ok()?;
            let extent = binary.extent_at(address)?;
            let trace = self.untyped(binary, extent.clone())?;
            let call = trace.exit_at(address)?;
            // The jumps are placed by the frame that is in their file.
            let (way, (beside, known)) = match call.target? {
                LinkTarget::Own(start) => (self.way(binary, start, callee, 0)?, (frame, address)),
                LinkTarget::Imported(name) => (self.way_in(name, callee, 0)?, (frame - 1, inner)),
            };
            origins.extend(way.jumps.iter().map(|&ArgumentOrigin { call, argument }| {
                let distance = call.wrapping_sub(known).cast_signed();
                ArgumentOrigin { call: PathOffset { frame: beside, distance }, argument }
            }));
            let given = way.argument?;
            origins
                .push(ArgumentOrigin { call: PathOffset { frame, distance: 0 }, argument: given });
            let passed = call.registers.get(usize::from(given.register))?.plus(given.offset);
            (callee, inner) =
                (Callee { binary, start: extent.start, argument: passed.argument? }, address);
        }
        Some(())
    }

    /// From a function that the callee's file exports.
    fn way_in(&mut self, name: &[u8], callee: Callee, depth: usize) -> Option<JumpChain> {
        let starts = callee.binary.elf.exported(name);
        agreed(starts.filter_map(|start| self.way(callee.binary, start, callee, depth)).collect())
    }

    fn way(
        &mut self,
        binary: &'static ElfBinary,
        start: u64,
        callee: Callee,
        depth: usize,
    ) -> Option<JumpChain> {
        if std::ptr::eq(binary, callee.binary) && start == callee.start {
            return Some(JumpChain { jumps: Vec::new(), argument: Some(callee.argument) });
        }
        let extent =
            binary.extent_at(start).filter(|it| it.start == start && depth < MAX_TAIL_CALLS)?;
        let trace = self.untyped(binary, extent)?;
        let ways = trace.exits.iter().filter(|exit| !exit.is_call()).filter_map(|jump| {
            let mut way = match jump.target? {
                LinkTarget::Own(next) => self.way(binary, next, callee, depth + 1)?,
                // A way keeps only the jumps of one file.
                LinkTarget::Imported(name) => {
                    JumpChain { jumps: Vec::new(), ..self.way_in(name, callee, depth + 1)? }
                }
            };
            if let Some(argument) = way.argument {
                way.jumps.push(ArgumentOrigin { call: jump.instruction.address, argument });
                let passed = jump.registers.get(usize::from(argument.register))?;
                way.argument = passed.plus(argument.offset).argument;
            }
            Some(way)
        });
        agreed(ways.collect())
    }
}

/// What holds whichever of them was taken.
fn agreed(mut ways: Vec<JumpChain>) -> Option<JumpChain> {
    let way = ways.pop()?;
    let argument = way.argument.filter(|_| ways.iter().all(|other| other.argument == way.argument));
    let is_only = ways.iter().all(|other| other.jumps == way.jumps);
    Some(JumpChain { jumps: if is_only { way.jumps } else { Vec::new() }, argument })
}
