//! The variables and fields in one cache line.

mod globals;
mod heap;
mod nesting;
mod object;
mod sighting;

use std::ops::Range;
use std::sync::Arc;

use c2c_model::{ArgumentOrigin, Author, BuildId, DataName, FunctionCode, Language, WORD_BYTES};
use nesting::Nester;
pub use nesting::Records;

use super::binary::Binary;
use super::flow::{Linear, Pointee, Trace, UNTRACED};
use super::source::SourceFiles;
use super::{Server, Unnamed, code, excerpts};
use crate::wire::{AccessRequest, Depth, LineRequest, Site};

/// Offsets here count from the line's first byte.
struct Access {
    bytes: Range<i64>,
    /// Otherwise it lies somewhere in `bytes`.
    exact: bool,
    size: u8,
    /// What the accessing function knows of the address, and then each caller that passed it on.
    operand: Result<Pointee, Unnamed>,
    leads: Vec<Result<Pointee, Unnamed>>,
}

impl Access {
    fn pointees(&self) -> impl Iterator<Item = &Pointee> {
        self.operand.iter().chain(self.leads.iter().flatten())
    }
}

impl Server {
    pub fn data(&mut self, request: &LineRequest) -> DataName {
        let mut name = self.globals(request).unwrap_or_else(|| {
            let accesses: Vec<_> =
                request.accesses.iter().map(|it| self.access(it, true)).collect();
            let name = heap::name(&accesses, self.setup.geometry.line, self.nester(request));
            DataName { excerpts: self.excerpts(request), ..name }
        });
        if !self.setup.no_source && name.nesting.records.iter().any(|it| it.location.is_none()) {
            let files = self.source_files(request);
            let records = Arc::make_mut(&mut name.nesting).records.iter_mut();
            records.for_each(|record| self.sources.find_declaration(record, &files));
        }
        name
    }

    fn nester(&mut self, request: &LineRequest) -> Nester<'_> {
        let language = self.code_of(request).iter().find_map(|(_, binary, _)| binary.language());
        Nester::new(&mut self.records, language.unwrap_or(Language::C))
    }

    /// Those of the user's that access the line.
    fn source_files(&mut self, request: &LineRequest) -> SourceFiles {
        let mut files = SourceFiles::new();
        for (site, binary, address) in self.code_of(request) {
            let frames = code::frames(binary, address).into_iter().flatten();
            let paths = frames.filter(|it| it.author() != Author::Library).filter_map(|it| it.path);
            let view = self.source_view(site);
            files.extend(paths.map(|path| (path, view.clone())));
        }
        files
    }

    /// The accesses and their leads, as far as debug information may be read for them.
    fn code_of<'a>(&mut self, request: &'a LineRequest) -> Vec<(&'a Site, &'static Binary, u64)> {
        let sites = request.accesses.iter().flat_map(AccessRequest::sites).filter(|it| typed(it));
        let located =
            |site| self.locate(site).ok().map(|(binary, address)| (site, binary, address));
        let mut code: Vec<_> = sites.filter_map(located).collect();
        code.sort_by_key(|(.., address)| *address);
        code.dedup_by_key(|(.., address)| *address);
        code
    }

    /// A library's own functions know no type of the user's, and so are of no use later.
    fn excerpts(&mut self, request: &LineRequest) -> Vec<(BuildId, FunctionCode)> {
        let mut all = Vec::new();
        for access in &request.accesses {
            for site in access.sites() {
                if let Ok((binary, address)) = self.locate(site)
                    && !binary.has_dwarf()
                    && !binary.is_library
                {
                    all.extend(excerpts::around(binary, address, &mut self.flows));
                }
            }
            all.sort();
            all.dedup();
        }
        all
    }

    /// `None` if the line is in no image.
    fn globals(&mut self, request: &LineRequest) -> Option<DataName> {
        let (site, anchor) = request.image.as_ref()?;
        let size = self.setup.geometry.line;
        let mut build = None;
        let image = match (self.locate(site), site) {
            (Ok((binary, address)), _) => {
                let line = address.wrapping_add(request.line.0).wrapping_sub(anchor.0);
                if !binary.elf.covers(line, size.bytes()) {
                    return None;
                }
                self.wanted.extend(binary.lacks.clone());
                if let Site::File { offset, .. } = site {
                    build = binary.build(address.wrapping_sub(*offset));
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
        Some(DataName { image: build, ..image.name(&accesses, self.nester(request)) })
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
        let operand = site.map_err(Unnamed::from).and_then(|site| match for_its_type || !exact {
            true => self.pointee(site, |trace, address| trace.operands.get(&address).cloned()),
            false => Err(UNTRACED.into()),
        });
        let leads = request.leads.iter().filter(|_| for_its_type).map(
            |ArgumentOrigin { call, argument }| {
                self.pointee(call, |trace, address| {
                    let given =
                        trace.exit_at(address)?.registers.get(usize::from(argument.register))?;
                    Some(given.plus(argument.offset))
                })
            },
        );
        let leads = leads.collect();
        let address = operand.as_ref().ok().and_then(|operand| operand.address);
        let address = address
            .or_else(|| Some(Linear::exactly(instruction?.memory?.fixed_address()?.cast_signed())));
        let in_word = address
            .filter(|at| at.stride.is_multiple_of(WORD_BYTES.into()))
            .map(|at| at.offset.rem_euclid(WORD_BYTES.into()));
        let start = i64::from(request.offset);
        let size = size.unwrap_or(1);
        let (start, length, exact) = match in_word {
            _ if exact => (start, size, true),
            Some(skip) => (start + skip, size, true),
            None => (start, WORD_BYTES, false),
        };
        Access { bytes: start..start + i64::from(length), exact, size, operand, leads }
    }

    /// `pick` finds it in the function at a site.
    fn pointee(
        &mut self,
        site: &Site,
        pick: impl FnOnce(&Trace, u64) -> Option<Pointee>,
    ) -> Result<Pointee, Unnamed> {
        let (binary, address) = self.locate(site)?;
        if !typed(site) {
            return Err(binary.unread());
        }
        pick(&*self.flows.typed(binary, address)?, address).ok_or_else(|| UNTRACED.into())
    }
}

fn typed(site: &Site) -> bool {
    matches!(
        site,
        Site::File { depth: Depth::Everything, .. } | Site::Kernel { depth: Depth::Everything, .. }
    )
}
