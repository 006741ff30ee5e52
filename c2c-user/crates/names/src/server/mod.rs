//! The parser: the process that alone reads what is in the target's files, from within a sandbox.
//!
//! What it loads lives as long as it does, hence the `'static` references: the parent bounds its
//! memory by replacing it.

mod binary;
mod code;
mod data;
mod declaration;
mod disassembly;
mod dwarf;
mod elf;
mod excerpts;
mod flow;
mod frames;
mod go_table;
mod hotspot;
mod jit;
mod kernel;
mod leads;
mod primitive;
mod search;
mod source;
mod sum;
mod symbols;
#[cfg(test)]
mod tests;
mod unlinked;
mod unwind_table;

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use binary::Binary;
use c2c_launch::sandbox;
use c2c_model::{Author, CodeName, Disassembly, ObjectCopy, Text};
pub use elf::Candidate;
use jit::PerfMaps;
use kernel::Kernel;
use nix::sys::resource::{Resource, setrlimit};
use procfs::{Current, Meminfo};
use search::Search;
use source::Sources;

use crate::child::{own_socket, sibling_socket};
use crate::files::{self, Files};
use crate::wire::{
    self, Answer, Depth, FileSource, FromParser, JavaObjects, JitSource, JvmSource, Owner, Reply,
    Request, Setup, Site, View, Wanted,
};

/// Why a name is missing, and the cure.
type Unnamed = Text;

/// The parser's `main`. Its standard input leads to us, and its standard output to the opener.
pub fn parse() -> anyhow::Result<()> {
    spare_the_machine();
    let confinement = sandbox::enter().map_err(|error| format!("{error:#}"));
    let (parent, opener) = (own_socket()?, sibling_socket()?);
    let (setup, parent) = (wire::receive(&parent)?, Rc::new(parent));
    wire::send(&*parent, &confinement)?;
    confinement.map_err(anyhow::Error::msg)?;
    let asked = Rc::clone(&parent);
    let files = Files::new(move |request| {
        wire::send(&*asked, &FromParser::Needs(request)).and_then(|()| files::receive(&opener))
    });
    let mut server = Server::with_files(setup, files);
    loop {
        wire::send(&*parent, &FromParser::Replies(server.reply(&wire::receive(&*parent)?)))?;
    }
}

/// If a file asks for too much memory, we die rather than the target.
fn spare_the_machine() {
    const LEAST: u64 = 256 << 20;
    _ = nix::sys::prctl::set_name(c"c2c-live-names");
    _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
    if let Some(available) = Meminfo::current().ok().and_then(|memory| memory.mem_available) {
        let limit = LEAST.max(available / 2);
        _ = setrlimit(Resource::RLIMIT_DATA, limit, limit);
    }
}

struct Server {
    search: Search,
    setup: Setup,
    files: Files,
    /// The owner of the debug information of each file that no process is known to have.
    authors: HashMap<FileSource, Option<Owner>>,
    binaries: HashMap<FileSource, Result<&'static Binary, Unnamed>>,
    kernel: Option<&'static Kernel>,
    perf_maps: PerfMaps,
    jvms: HashMap<JvmSource, Rc<hotspot::Jvm>>,
    flows: flow::Flows,
    records: data::Records,
    sources: Sources,
    notes: Vec<Text>,
    wanted: Vec<Wanted>,
}

impl Server {
    fn with_files(setup: Setup, files: Files) -> Self {
        Self {
            search: Search::new(&setup, files.clone()),
            perf_maps: PerfMaps::new(&setup, files.clone()),
            sources: Sources::new(files.clone()),
            files,
            authors: HashMap::new(),
            records: data::Records::default(),
            setup,
            binaries: HashMap::new(),
            kernel: None,
            flows: flow::Flows::default(),
            jvms: HashMap::new(),
            notes: Vec::new(),
            wanted: Vec::new(),
        }
    }

    fn reply(&mut self, request: &Request) -> Reply {
        let answer = match request {
            Request::Code(site) => Answer::Code(self.code(site)),
            Request::Frame(site) => Answer::Frame(self.frame(site)),
            Request::Leads(path) => Answer::Leads(self.leads(path)),
            Request::Data(line) => Answer::Data(self.data(line)),
            Request::Source(site, location) => {
                let view = self.source_view(site);
                self.sources
                    .around(&view, location)
                    .map(Arc::new)
                    .map_or(Answer::Nothing, Answer::Source)
            }
            Request::Disassembly(site) => {
                self.disassembly(site).map_or(Answer::Nothing, Answer::Disassembly)
            }
            Request::Objects(jvm, copies) => Answer::Objects(self.objects(jvm, copies)),
        };
        Reply {
            answer,
            notes: std::mem::take(&mut self.notes),
            wanted: std::mem::take(&mut self.wanted),
        }
    }

    fn code(&mut self, site: &Site) -> CodeName {
        let name = match site {
            Site::Jit { pid, process, address } => {
                let jvm = process.as_ref().and_then(|process| process.jvm.as_ref());
                Ok(match jvm.map(|jvm| self.jvm(jvm)?.reading().code(*address)) {
                    Some(Ok(name)) => name,
                    unread => self.perf_maps.name(
                        *pid,
                        process.as_ref(),
                        *address,
                        unread.and_then(Result::err),
                    ),
                })
            }
            Site::File { depth, offset, .. } => self.locate(site).map(|(binary, address)| {
                self.wanted.extend(binary.lacks.clone());
                let build = binary.build(address.wrapping_sub(*offset));
                CodeName { build, ..code::name(binary, address, *depth, &mut self.flows) }
            }),
            Site::Kernel { address, depth } => match self.locate(site) {
                Ok((binary, address)) => Ok(code::name(binary, address, *depth, &mut self.flows)),
                Err(_) => self.kernel().function(*address),
            },
        };
        name.unwrap_or_else(|why| CodeName { unnamed: Some(why), ..unread(site) })
    }

    fn disassembly(&mut self, site: &Site) -> Option<Arc<Disassembly>> {
        let (Site::File { depth, .. } | Site::Kernel { depth, .. }) = *site else { return None };
        let (binary, address) = self.locate(site).ok()?;
        disassembly::around(binary, address, depth).map(Arc::new)
    }

    fn objects(
        &mut self,
        jvm: &JvmSource,
        copies: &[ObjectCopy],
    ) -> Vec<Result<JavaObjects, Text>> {
        let jvm = self.jvm(jvm);
        let reading = jvm.as_ref().map(|jvm| jvm.reading()).map_err(Text::clone);
        let object =
            |copy| reading.as_ref().map_err(Text::clone)?.objects(copy, self.setup.geometry.line);
        copies.iter().map(object).collect()
    }

    /// The binary that a site lies in, and its address there.
    fn locate(&mut self, site: &Site) -> Result<(&'static Binary, u64), Unnamed> {
        match site {
            Site::File { depth: Depth::Nothing, .. }
            | Site::Kernel { depth: Depth::Nothing, .. } => {
                Err("the binary is damaged or too large; put a sound copy in a --debug-dir".into())
            }
            Site::File { file, offset, .. } => {
                let binary = self.binary(file)?;
                let address = binary.code_address(*offset, self.setup.geometry.page_bytes);
                Ok((
                    binary,
                    address.ok_or_else(|| {
                        format!("the address is outside the code of {}", binary.name)
                    })?,
                ))
            }
            Site::Kernel { address, .. } => self.kernel().in_vmlinux(*address),
            Site::Jit { process: Some(JitSource { jvm: Some(_), .. }), .. } => {
                Err("a Java object is named once its line has had a watchpoint window; profile for longer, with watchpoints on".into())
            }
            Site::Jit { .. } => Err("JIT code has no type information".into()),
        }
    }

    fn binary(&mut self, file: &FileSource) -> Result<&'static Binary, Unnamed> {
        if self
            .binaries
            .get(file)
            .is_some_and(|known| known.as_ref().is_ok_and(|binary| binary.changed()))
        {
            self.binaries.remove(file);
        }
        let binary = self.binaries.entry(file.clone()).or_insert_with(|| {
            let found = self.search.binary(file);
            // Pseudo-files such as [vdso] are nothing that a user could supply.
            if let (Err(why), [b'/', ..]) = (&found, file.path.as_encoded_bytes()) {
                self.notes.push(format!("No names: {why}.").into());
            }
            if found.is_err() {
                self.wanted.extend(search::substitutes(file, &self.setup.origin));
            }
            found.map(leak)
        });
        binary.clone()
    }

    /// On whose behalf the source of a site is read. With no process to ask, that is whoever owns the
    /// debug information, and so wrote the paths in it.
    fn source_view(&mut self, site: &Site) -> View {
        let View { root, owner } = site.view();
        let owner = owner.or_else(|| match site {
            Site::File { depth: Depth::Everything, file, .. } => {
                let author = || match self.binaries.get(file) {
                    Some(loaded) => loaded.as_ref().ok()?.author(),
                    // Unlike `binary`, this leaves no note if the file is missing.
                    None => self.search.binary(file).ok()?.author(),
                };
                self.authors.entry(file.clone()).or_insert_with(author).clone()
            }
            Site::Kernel { .. } => self.locate(site).ok()?.0.author(),
            _ => None,
        });
        View { root, owner }
    }

    fn kernel(&mut self) -> &'static Kernel {
        self.kernel.get_or_insert_with(|| {
            leak(Kernel::load(&self.setup, &self.search, &self.files, &mut self.notes))
        })
    }
}

/// What is known of code whose file cannot be read.
fn unread(site: &Site) -> CodeName {
    let Site::File { file, .. } = site else { return CodeName::default() };
    CodeName { author: Author::of(None, Some(&file.name())), ..CodeName::default() }
}

fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}
