//! Runs the parser, the only process that reads what is in the target's files. It does so from
//! within a sandbox. It never frees what it loads, so the client bounds its memory by replacing it.

use std::rc::Rc;

use c2c_fields::FieldNamer;
use c2c_launch::sandbox;
use c2c_model::{Author, CodeName, DataName, ObjectCopy};
use c2c_names_wire::{
    ChildSetup, CodeSite, DataRequest, FileAccess, FrameInfo, HeapObjects, NameAnswer, NameRequest,
    Origins, ParserMessage, Reason, Reply, RuntimeSource, receive, receive_opened, send,
};
use c2c_runtimes::{PerfMaps, Runtimes, runtime_in_binary};
use c2c_symbols::{Loader, Runtime, SourceReader, disassemble};
use nix::sys::resource::{Resource, setrlimit};
use procfs::{Current, Meminfo};

use crate::helper::{own_socket, sibling_socket};

/// Runs the parser process. Its standard input leads to the client, and its standard output to the
/// opener.
pub fn parse() -> anyhow::Result<()> {
    limit_memory();
    let confinement = sandbox::enter().map_err(|error| format!("{error:#}"));
    let (parent, opener) = (own_socket()?, sibling_socket()?);
    let (setup, parent) = (receive(&parent)?, Rc::new(parent));
    send(&*parent, &confinement)?;
    confinement.map_err(anyhow::Error::msg)?;
    let asked = Rc::clone(&parent);
    let files = FileAccess::new(move |request| {
        send(&*asked, &ParserMessage::Needs(request)).and_then(|()| receive_opened(&opener))
    });
    let mut parser = Parser::new(setup, files);
    loop {
        send(&*parent, &ParserMessage::Replies(parser.reply(&receive(&*parent)?)))?;
    }
}

/// Limits this process's memory. If a file asks for too much, the parser dies rather than the
/// target.
fn limit_memory() {
    const MIN_BYTES: u64 = 256 << 20;
    _ = nix::sys::prctl::set_name(c"c2c-live-names");
    _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
    if let Some(available) = Meminfo::current().ok().and_then(|memory| memory.mem_available) {
        let limit = MIN_BYTES.max(available / 2);
        _ = setrlimit(Resource::RLIMIT_DATA, limit, limit);
    }
}

/// Answers the client's requests, and keeps what it has loaded for later ones.
pub struct Parser {
    pub loader: Loader,
    pub sources: SourceReader,
    fields: FieldNamer,
    runtimes: Runtimes,
    perf_maps: PerfMaps,
}

impl Parser {
    pub fn new(setup: ChildSetup, files: FileAccess) -> Self {
        let (sources, perf_maps) =
            (SourceReader::new(files.clone()), PerfMaps::new(&setup, files.clone()));
        let (fields, runtimes) = Default::default();
        Self {
            loader: Loader::new(setup, files, runtime_in_binary),
            sources,
            fields,
            runtimes,
            perf_maps,
        }
    }

    fn reply(&mut self, request: &NameRequest) -> Reply {
        let answer = self.answer(request).unwrap_or(NameAnswer::Nothing);
        let Loader { notes, missing, .. } = &mut self.loader;
        Reply { answer, notes: std::mem::take(notes), missing: std::mem::take(missing) }
    }

    fn answer(&mut self, request: &NameRequest) -> Option<NameAnswer> {
        Some(match request {
            NameRequest::Code(site) => NameAnswer::Code(self.code(site)),
            NameRequest::Frame(site) => NameAnswer::Frame(self.frame(site)),
            NameRequest::Origins(path) => NameAnswer::Origins(self.origins(path)),
            NameRequest::Data(line) => NameAnswer::Data(self.data(line)),
            NameRequest::Objects(source, copies) => {
                NameAnswer::Objects(self.objects(source, copies))
            }
            NameRequest::Source(site, location) => {
                let view = self.loader.source_view(site);
                NameAnswer::Source(self.sources.around(&view, location)?.into())
            }
            NameRequest::Disassembly(site) => {
                let (binary, address) = self.loader.locate(site).ok()?;
                NameAnswer::Disassembly(
                    disassemble(binary, address, site.allows_debug_info())?.into(),
                )
            }
        })
    }

    pub fn code(&mut self, site: &CodeSite) -> CodeName {
        let unnamed = |why| CodeName { unnamed: Some(why), ..CodeName::default() };
        let (located, flows) = (self.loader.locate(site), &mut self.fields.flows);
        match (site, located) {
            (CodeSite::File { offset, depth, .. }, Ok((binary, address))) => {
                self.loader.missing.extend(binary.missing.clone());
                let build = binary.build(address.wrapping_sub(*offset));
                CodeName { build, ..flows.code_name(binary, address, *depth) }
            }
            (CodeSite::File { file, .. }, Err(why)) => {
                CodeName { author: Author::of(None, Some(&file.name())), ..unnamed(why) }
            }
            (CodeSite::Kernel { depth, .. }, Ok((binary, address))) => {
                flows.code_name(binary, address, *depth)
            }
            (CodeSite::Kernel { address, .. }, Err(_)) => {
                self.loader.kernel().function(*address).unwrap_or_else(unnamed)
            }
            (CodeSite::Jit { pid, process, address }, _) => {
                let unread = match self.runtime_at(site).map(|it| it?.code_name(address.0)) {
                    Some(Ok(name)) => return name,
                    other => other.and_then(Result::err),
                };
                self.perf_maps.name(*pid, process.as_ref(), *address, unread)
            }
        }
    }

    pub fn frame(&mut self, site: &CodeSite) -> FrameInfo {
        let CodeSite::Jit { address, .. } = site else { return self.loader.frame_info(site) };
        let rule = self.runtime_at(site).and_then(|runtime| runtime.ok()?.frame_rule(address.0));
        FrameInfo { ends_call: true, rule }
    }

    pub fn origins(&mut self, path: &[CodeSite]) -> Origins {
        self.fields.flows.origins(&mut self.loader, path)
    }

    pub fn data(&mut self, line: &DataRequest) -> DataName {
        self.fields.name(&mut self.loader, &mut self.sources, line)
    }

    pub fn objects(
        &mut self,
        source: &RuntimeSource,
        copies: &[ObjectCopy],
    ) -> Vec<Result<HeapObjects, Reason>> {
        match self.runtimes.get(&mut self.loader, source) {
            Ok(runtime) => runtime.objects(copies, self.loader.setup.geometry.line),
            Err(why) => vec![Err(why); copies.len()],
        }
    }

    /// Returns the runtime that compiled the code at a site, if its process is known to have one.
    fn runtime_at(&mut self, site: &CodeSite) -> Option<Result<Rc<dyn Runtime>, Reason>> {
        let CodeSite::Jit { process, .. } = site else { return None };
        Some(self.runtimes.get(&mut self.loader, process.as_ref()?.runtime.as_ref()?))
    }
}
