//! The variables and fields in one cache line.

mod globals;
mod heap;
mod object;

use std::ops::Range;
use std::rc::Rc;

use c2c_model::DataName;
use c2c_model::WORD_BYTES;

use super::binary::Binary;
use super::flow::{Linear, TypedOperand};
use super::{Server, Unnamed};
use crate::wire::{AccessRequest, Depth, LineRequest, Site};

/// Offsets here count from the line's first byte.
struct Access {
    bytes: Range<i64>,
    /// Otherwise it lies somewhere in `bytes`.
    exact: bool,
    operand: Result<Rc<TypedOperand>, Unnamed>,
}

impl Server {
    pub fn data(&mut self, request: &LineRequest) -> DataName {
        if let Some(name) = self.globals(request) {
            return name;
        }
        let accesses: Vec<_> =
            request.accesses.iter().map(|access| self.access(access, true)).collect();
        heap::name(&accesses, self.setup.geometry.line)
    }

    /// `None` if the line is in no image.
    fn globals(&mut self, request: &LineRequest) -> Option<DataName> {
        let (site, anchor) = request.image.as_ref()?;
        let size = self.setup.geometry.line;
        let image = match (self.locate(site), site) {
            (Ok((binary, address)), _) => {
                let line = address.wrapping_add(request.line.0).wrapping_sub(anchor.0);
                if !binary.elf.covers(line, size.bytes()) {
                    return None;
                }
                let users = request
                    .accesses
                    .iter()
                    .filter_map(|access| self.locate(access.code.as_ref()?).ok());
                let mut users: Vec<u64> = users
                    .filter(|(its, _)| std::ptr::eq(*its, binary))
                    .map(|(_, code)| code)
                    .collect();
                users.dedup();
                globals::in_binary(binary, line, size, &users, typed(site))
            }
            (Err(why), Site::Kernel { .. }) => {
                let (symbols, shift) = self.kernel().symbols().ok()?;
                globals::in_kallsyms(symbols, request.line.plus(shift).0, size, why)?
            }
            (Err(_), _) => return None,
        };
        let accesses: Vec<_> =
            request.accesses.iter().map(|access| self.access(access, false)).collect();
        Some(image.name(&accesses))
    }

    /// Tracing an instruction is the costly part, and a global needs it only to narrow a word down.
    fn access(&mut self, request: &AccessRequest, for_its_type: bool) -> Access {
        let site = request.code.as_ref().ok_or(
            "only a watchpoint saw this access, and its instruction is unknown; profile for longer",
        );
        let code: Result<(&Binary, u64), Unnamed> =
            site.map_err(Unnamed::from).and_then(|site| self.locate(site));
        let instruction =
            code.as_ref().ok().and_then(|(binary, address)| binary.instruction(*address));
        let decoded = instruction.and_then(|instruction| instruction.accessed_bytes());
        let size = request.size.or(decoded).filter(|&size| size > 0);
        let exact = request.size.is_some()
            || self.setup.origin.is_recording()
            || !request.offset.unsigned_abs().is_multiple_of(WORD_BYTES)
            || size >= Some(WORD_BYTES);
        let operand = code.and_then(|(binary, address)| match site {
            Ok(site) if typed(site) && (for_its_type || !exact) => self.flows.operand(binary, address),
            _ => Err(format!("the debug information of {} is damaged or too large; put a sound copy in a --debug-dir", binary.name).into()),
        });
        let address = operand.as_ref().ok().and_then(|operand| operand.address);
        let address = address
            .or_else(|| Some(Linear::exactly(instruction?.memory?.fixed_address()?.cast_signed())));
        let in_word = address
            .filter(|at| at.stride.is_multiple_of(WORD_BYTES.into()))
            .map(|at| at.offset.rem_euclid(WORD_BYTES.into()));
        let start = i64::from(request.offset);
        let (start, size, exact) = match in_word {
            _ if exact => (start, size.unwrap_or(1), true),
            Some(skip) => (start + skip, size.unwrap_or(1), true),
            None => (start, WORD_BYTES, false),
        };
        Access { bytes: start..start + i64::from(size), exact, operand }
    }
}

fn typed(site: &Site) -> bool {
    matches!(
        site,
        Site::File { depth: Depth::Everything, .. } | Site::Kernel { depth: Depth::Everything, .. }
    )
}
