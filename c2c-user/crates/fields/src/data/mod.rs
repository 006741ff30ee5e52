//! The variables and fields in one cache line.

mod access;
mod globals;
mod heap;
mod inference;
mod nesting;
mod object;

use std::sync::Arc;

use access::LineAccess;
use c2c_model::{ArgumentOrigin, Author, BuildId, DataName, FunctionCode, Language, WORD_BYTES};
use c2c_names_wire::{AccessRequest, CodeSite, LineRequest, Reason};
use c2c_symbols::{ElfBinary, Loader, SourceFiles, SourceReader};
use nesting::{NestingBuilder, RecordCache};

use crate::excerpts;
use crate::flow::value::{AddressInfo, Linear};
use crate::flow::{Dataflow, Dataflows, UNTRACED};

/// Names the variables and fields in cache lines, and keeps what it has worked out for later lines.
#[derive(Default)]
pub struct FieldNamer {
    pub flows: Dataflows,
    records: RecordCache,
}

impl FieldNamer {
    /// Names the data that each access to a line uses.
    pub fn name(
        &mut self,
        loader: &mut Loader,
        sources: &mut SourceReader,
        request: &LineRequest,
    ) -> DataName {
        let Self { flows, records } = self;
        LineNamer { loader, flows, records, request }.name(sources)
    }
}

/// The state for naming one line.
struct LineNamer<'a> {
    loader: &'a mut Loader,
    flows: &'a mut Dataflows,
    records: &'a mut RecordCache,
    request: &'a LineRequest,
}

impl<'a> LineNamer<'a> {
    fn name(&mut self, sources: &mut SourceReader) -> DataName {
        let mut name = self.globals().unwrap_or_else(|| {
            let accesses: Vec<_> =
                self.request.accesses.iter().map(|it| self.access(it, true)).collect();
            let name = heap::name(&accesses, self.loader.setup.geometry.line, self.nesting());
            DataName { excerpts: self.excerpts(), ..name }
        });
        if !self.loader.setup.no_source
            && name.nesting.records.iter().any(|it| it.location.is_none())
        {
            let files = self.source_files();
            let records = Arc::make_mut(&mut name.nesting).records.iter_mut();
            records.for_each(|record| sources.find_declaration(record, &files));
        }
        name
    }

    fn nesting(&mut self) -> NestingBuilder<'_> {
        let language = self.code_of().iter().find_map(|(_, binary, _)| binary.language());
        NestingBuilder::new(self.records, language.unwrap_or(Language::C))
    }

    /// Those of the user's that access the line.
    fn source_files(&mut self) -> SourceFiles {
        let mut files = SourceFiles::new();
        for (site, binary, address) in self.code_of() {
            let frames = binary.frames(address).into_iter().flatten();
            let paths = frames.filter(|it| it.author() != Author::Library).filter_map(|it| it.path);
            let view = self.loader.source_view(site);
            files.extend(paths.map(|path| (path, view.clone())));
        }
        files
    }

    /// The accesses and their leads, as far as debug information may be read for them.
    fn code_of(&mut self) -> Vec<(&'a CodeSite, &'static ElfBinary, u64)> {
        let sites = self
            .request
            .accesses
            .iter()
            .flat_map(AccessRequest::sites)
            .filter(|it| it.allows_debug_info());
        let located =
            |site| self.loader.locate(site).ok().map(|(binary, address)| (site, binary, address));
        let mut code: Vec<_> = sites.filter_map(located).collect();
        code.sort_by_key(|(.., address)| *address);
        code.dedup_by_key(|(.., address)| *address);
        code
    }

    /// A library's own functions know no type of the user's, and so are of no use later.
    fn excerpts(&mut self) -> Vec<(BuildId, FunctionCode)> {
        let mut all = Vec::new();
        for access in &self.request.accesses {
            for site in access.sites() {
                if let Ok((binary, address)) = self.loader.locate(site)
                    && !binary.has_dwarf()
                    && !binary.is_library
                {
                    all.extend(excerpts::around(binary, address, self.flows));
                }
            }
            all.sort();
            all.dedup();
        }
        all
    }

    /// `None` if the line is in no image.
    fn globals(&mut self) -> Option<DataName> {
        let (site, anchor) = self.request.image.as_ref()?;
        let size = self.loader.setup.geometry.line;
        let mut build = None;
        let image = match (self.loader.locate(site), site) {
            (Ok((binary, address)), _) => {
                let line = address.wrapping_add(self.request.line.0).wrapping_sub(anchor.0);
                if !binary.elf.covers(line, size.bytes()) {
                    return None;
                }
                self.loader.missing.extend(binary.lacks.clone());
                if let CodeSite::File { offset, .. } = site {
                    build = binary.build(address.wrapping_sub(*offset));
                }
                let users = self
                    .request
                    .accesses
                    .iter()
                    .filter_map(|access| self.loader.locate(access.code.as_ref()?).ok());
                let mut users: Vec<u64> = users
                    .filter(|(its, _)| std::ptr::eq(*its, binary))
                    .map(|(_, code)| code)
                    .collect();
                users.dedup();
                globals::in_binary(binary, line, size, &users, site.allows_debug_info())
            }
            (Err(why), CodeSite::Kernel { .. }) => {
                let (symbols, shift) = self.loader.kernel().symbols().ok()?;
                globals::in_kallsyms(symbols, self.request.line.plus(shift).0, size, why)?
            }
            (Err(_), _) => return None,
        };
        let accesses: Vec<_> =
            self.request.accesses.iter().map(|access| self.access(access, false)).collect();
        Some(DataName { image: build, ..image.name(&accesses, self.nesting()) })
    }

    /// Tracing an instruction is the costly part, and a global needs it only to narrow a word down.
    fn access(&mut self, request: &AccessRequest, for_its_type: bool) -> LineAccess {
        let site = request.code.as_ref().ok_or(
            "only a watchpoint saw this access, and its instruction is unknown; profile for longer",
        );
        let code: Result<(&ElfBinary, u64), Reason> =
            site.map_err(Reason::from).and_then(|site| self.loader.locate(site));
        let instruction =
            code.as_ref().ok().and_then(|(binary, address)| binary.instruction(*address));
        let decoded = instruction.and_then(|instruction| instruction.accessed_bytes());
        let size = request.size.or(decoded).filter(|&size| size > 0);
        let exact = request.size.is_some()
            || self.loader.setup.origin.is_recording()
            || !request.offset.unsigned_abs().is_multiple_of(WORD_BYTES)
            || size >= Some(WORD_BYTES);
        let operand = site.map_err(Reason::from).and_then(|site| match for_its_type || !exact {
            true => self.pointee(site, |trace, address| trace.operands.get(&address).cloned()),
            false => Err(UNTRACED.into()),
        });
        let origins = request.origins.iter().filter(|_| for_its_type).map(
            |ArgumentOrigin { call, argument }| {
                self.pointee(call, |trace, address| {
                    let given =
                        trace.exit_at(address)?.registers.get(usize::from(argument.register))?;
                    Some(given.plus(argument.offset))
                })
            },
        );
        let origins = origins.collect();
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
        LineAccess { bytes: start..start + i64::from(length), exact, size, operand, origins }
    }

    /// `pick` finds it in the function at a site.
    fn pointee(
        &mut self,
        site: &CodeSite,
        pick: impl FnOnce(&Dataflow, u64) -> Option<AddressInfo>,
    ) -> Result<AddressInfo, Reason> {
        let (binary, address) = self.loader.locate(site)?;
        if !site.allows_debug_info() {
            return Err(binary.unread());
        }
        pick(&*self.flows.typed(binary, address)?, address).ok_or_else(|| UNTRACED.into())
    }
}
