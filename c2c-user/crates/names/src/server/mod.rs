//! The child process, which alone reads the target's files.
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
mod rights;
mod search;
mod source;
mod sum;
mod symbols;
#[cfg(test)]
mod tests;
mod unlinked;
mod unwind_table;

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::rc::Rc;
use std::sync::Arc;

use binary::Binary;
use c2c_model::{Author, CodeName, Disassembly, ObjectCopy, Text};
pub use elf::Candidate;
use jit::PerfMaps;
use kernel::Kernel;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::resource::{Resource, setrlimit};
use procfs::{Current, Meminfo};
use search::Search;
use source::Sources;

use super::wire::{
    self, Answer, Depth, FileSource, JavaObjects, JitSource, JvmSource, Reply, Request, Setup,
    Site, Wanted,
};

/// Why a name is missing, and the cure.
type Unnamed = Text;

/// The child's `main`.
pub fn serve() -> anyhow::Result<()> {
    spare_the_machine();
    std::thread::spawn(|| {
        wait_for_parent_to_go();
        std::process::exit(0)
    });
    // Standard output would part each message at its last newline.
    let (mut input, mut output) =
        (io::stdin().lock(), File::from(io::stdout().as_fd().try_clone_to_owned()?));
    let mut server = Server::new(wire::receive(&mut input)?);
    loop {
        wire::send(&mut output, &server.reply(&wire::receive(&mut input)?))?;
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

/// The kernel's own parent-death signal would be cleared each time that we change rights.
pub fn wait_for_parent_to_go() {
    let input = io::stdin();
    while poll(&mut [PollFd::new(input.as_fd(), PollFlags::empty())], PollTimeout::NONE).is_err() {}
}

struct Server {
    search: Search,
    setup: Setup,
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
    fn new(setup: Setup) -> Self {
        Self {
            search: Search::new(&setup),
            perf_maps: PerfMaps::new(&setup),
            sources: Sources::new(setup.reader.clone()),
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
            Request::Source(location) => {
                self.sources.around(location).map(Arc::new).map_or(Answer::Nothing, Answer::Source)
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

    fn kernel(&mut self) -> &'static Kernel {
        self.kernel
            .get_or_insert_with(|| leak(Kernel::load(&self.setup, &self.search, &mut self.notes)))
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
