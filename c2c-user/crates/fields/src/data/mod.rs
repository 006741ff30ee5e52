//! Names the variables and fields in one cache line.

mod access;
mod globals;
mod heap;
mod inference;
mod nesting;
mod object;

use std::collections::BTreeSet;
use std::sync::Arc;

use access::LineAccess;
use c2c_model::{Argument, Author, BuildId, DataName, FunctionCode, Language, WORD_BYTES};
use c2c_names_wire::{AccessRequest, CodeSite, DataRequest, Reason};
use c2c_symbols::{BinaryRef, Loader, SourceFiles, SourceReader};
use nesting::{NestingBuilder, RecordCache};

use crate::excerpts;
use crate::flow::value::{AddressInfo, Linear};
use crate::flow::{Dataflows, UNTRACED};

const UNKNOWN_CODE: &str =
    "only a watchpoint saw this access, and its instruction is unknown; profile for longer";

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
        request: &DataRequest,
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
    request: &'a DataRequest,
}

impl<'a> LineNamer<'a> {
    fn name(&mut self, sources: &mut SourceReader) -> DataName {
        let mut name = self.globals().unwrap_or_else(|| {
            let accesses = self.accesses(true);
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

    /// Returns the user's source files whose code accesses the line.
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

    /// Locates the accesses and their argument origins, in the binaries whose debug information may
    /// be read.
    fn code_of(&mut self) -> Vec<(&'a CodeSite, BinaryRef, u64)> {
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

    /// Copies the accessing code of binaries that lack DWARF, so that a debug file can name the
    /// line later. Common libraries are left out, since they know none of the user's types.
    fn excerpts(&mut self) -> Vec<(BuildId, FunctionCode)> {
        let mut all = BTreeSet::new();
        for site in self.request.accesses.iter().flat_map(AccessRequest::sites) {
            let Ok((binary, address)) = self.loader.locate(site) else { continue };
            let id = binary.elf.build_id().filter(|_| !binary.has_dwarf() && !binary.is_library);
            let Some(id) = id else { continue };
            let around = excerpts::around(binary, address, self.flows);
            all.extend(around.into_iter().map(|code| (BuildId(id.into()), code)));
        }
        all.into_iter().collect()
    }

    /// Names the line by its global variables. Returns `None` if it is in no binary's image.
    fn globals(&mut self) -> Option<DataName> {
        let (site, anchor) = self.request.image.as_ref()?;
        let size = self.loader.setup.geometry.line;
        let mut build = None;
        let image = match (self.loader.locate(site), site) {
            (Ok((binary, address)), _) => {
                let line = address.wrapping_add(self.request.line.0).wrapping_sub(anchor.0);
                // No event reports an unmapping, so the image may be that of an unloaded library.
                let is_replaced = self.request.is_anonymous && binary.elf.bytes_at(line).is_some();
                if is_replaced || !binary.elf.covers(line, size.bytes()) {
                    return None;
                }
                self.loader.missing.extend(binary.missing.clone());
                if let CodeSite::File { offset, .. } = site {
                    build = binary.build(address.wrapping_sub(*offset));
                }
                let sites = self.request.accesses.iter().filter_map(|it| it.code.as_ref());
                let located = sites.filter_map(|site| self.loader.locate(site).ok());
                let own = located.filter(|(its, _)| std::ptr::eq(*its, binary));
                let mut users: Vec<u64> = own.map(|(_, code)| code).collect();
                users.dedup();
                globals::in_binary(binary, line, size, &users, site.allows_debug_info())
            }
            (Err(why), CodeSite::Kernel { .. }) => {
                let (symbols, shift) = self.loader.kernel().symbols().ok()?;
                globals::in_kallsyms(symbols, self.request.line.plus(shift).0, size, why)?
            }
            (Err(_), _) => return None,
        };
        let accesses = self.accesses(false);
        Some(DataName { image: build, ..image.name(&accesses, self.nesting()) })
    }

    fn accesses(&mut self, for_types: bool) -> Vec<LineAccess> {
        self.request.accesses.iter().map(|access| self.access(access, for_types)).collect()
    }

    /// Works out which bytes an access uses. Dataflow analysis is costly, so unless `for_types` is
    /// set it is used only to place an access within its word.
    fn access(&mut self, request: &AccessRequest, for_types: bool) -> LineAccess {
        let code = request.code.as_ref().and_then(|site| self.loader.locate(site).ok());
        let instruction = code.and_then(|(binary, address)| binary.instruction(address));
        let decoded = instruction.and_then(|instruction| instruction.accessed_bytes());
        let size = request.size.or(decoded).filter(|&size| size > 0);
        let exact = request.size.is_some()
            || self.loader.setup.origin.is_recording()
            || !request.offset.unsigned_abs().is_multiple_of(WORD_BYTES)
            || size >= Some(WORD_BYTES);
        let operand = match &request.code {
            None => Err(UNKNOWN_CODE.into()),
            Some(_) if exact && !for_types => Err(UNTRACED.into()),
            Some(site) => self.address_at(site, None),
        };
        let origins = request.origins.iter().filter(|_| for_types);
        let origins = origins.map(|it| self.address_at(&it.call, Some(it.argument))).collect();
        let fixed = || Some(Linear::exactly(instruction?.memory?.fixed_address()?.cast_signed()));
        let address = operand.as_ref().ok().and_then(|operand| operand.address).or_else(fixed);
        let address = address.filter(|at| at.stride.is_multiple_of(WORD_BYTES.into()));
        let (start, size) = (i64::from(request.offset), size.unwrap_or(1));
        let (start, length, exact) = match address {
            _ if exact => (start, size, true),
            Some(at) => (start + at.offset.rem_euclid(WORD_BYTES.into()), size, true),
            None => (start, WORD_BYTES, false),
        };
        LineAccess { bytes: start..start + i64::from(length), exact, size, operand, origins }
    }

    /// Returns what the function at a site knows of an address. That is the address which the
    /// instruction accesses, or with `arg` the one which it passes to a callee.
    fn address_at(
        &mut self,
        site: &CodeSite,
        arg: Option<Argument>,
    ) -> Result<AddressInfo, Reason> {
        let (binary, address) = self.loader.locate(site)?;
        if !site.allows_debug_info() {
            return Err(binary.why_unread());
        }
        let flow = self.flows.typed(binary, address)?;
        let found = match arg {
            Some(argument) => flow.call_at(address).and_then(|call| call.passed(argument)),
            None => flow.operands.get(&address).cloned(),
        };
        found.ok_or_else(|| UNTRACED.into())
    }
}
