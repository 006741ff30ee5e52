//! The child process, which alone reads the target's files.
//!
//! What it loads lives as long as it does, hence the `'static` references: the parent bounds its
//! memory by replacing it.

mod binary;
mod code;
mod data;
mod dwarf;
mod elf;
mod flow;
mod jit;
mod kernel;
mod rights;
mod search;
mod symbols;
#[cfg(test)]
mod tests;
mod unlinked;

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;

use binary::Binary;
use c2c_model::CodeName;
use c2c_model::Text;
use jit::PerfMaps;
use kernel::Kernel;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::resource::{Resource, setrlimit};
use procfs::{Current, Meminfo};
use search::Search;

use super::wire::{self, Depth, FileSource, Reply, Request, Setup, Site};

/// Why a name is missing, and the cure.
type Unnamed = Text;

/// The child's `main`.
pub fn serve() -> anyhow::Result<()> {
    spare_the_machine();
    std::thread::spawn(end_with_parent);
    // Standard output would part each message at its last newline.
    let (mut input, mut output) =
        (io::stdin().lock(), File::from(io::stdout().as_fd().try_clone_to_owned()?));
    let mut server = Server::new(wire::receive(&mut input)?);
    loop {
        match wire::receive(&mut input)? {
            Request::Code(site) => {
                let name = server.code(&site);
                wire::send(&mut output, &server.reply(name))?;
            }
            Request::Data(line) => {
                let name = server.data(&line);
                wire::send(&mut output, &server.reply(name))?;
            }
        }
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
fn end_with_parent() {
    let input = io::stdin();
    while poll(&mut [PollFd::new(input.as_fd(), PollFlags::empty())], PollTimeout::NONE).is_err() {}
    std::process::exit(0);
}

struct Server {
    search: Search,
    setup: Setup,
    binaries: HashMap<FileSource, Result<&'static Binary, Unnamed>>,
    kernel: Option<&'static Kernel>,
    perf_maps: PerfMaps,
    flows: flow::Flows,
    notes: Vec<Text>,
}

impl Server {
    fn new(setup: Setup) -> Self {
        Self {
            search: Search::new(&setup),
            perf_maps: PerfMaps::new(&setup),
            setup,
            binaries: HashMap::new(),
            kernel: None,
            flows: flow::Flows::default(),
            notes: Vec::new(),
        }
    }

    fn reply<T>(&mut self, name: T) -> Reply<T> {
        Reply { name, notes: std::mem::take(&mut self.notes) }
    }

    fn code(&mut self, site: &Site) -> CodeName {
        let name = match site {
            Site::Jit { pid, process, address } => {
                Ok(self.perf_maps.name(*pid, process.as_ref(), *address))
            }
            Site::File { depth, .. } => {
                self.locate(site).map(|(binary, address)| code::name(binary, address, *depth))
            }
            Site::Kernel { address, depth } => match self.locate(site) {
                Ok((binary, address)) => Ok(code::name(binary, address, *depth)),
                Err(_) => self.kernel().function(*address),
            },
        };
        name.unwrap_or_else(|why| CodeName { unnamed: Some(why), ..CodeName::default() })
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
                let address = binary.elf.code_address(*offset, self.setup.geometry.page_bytes);
                Ok((
                    binary,
                    address.ok_or_else(|| {
                        format!("the address is outside the code of {}", binary.name)
                    })?,
                ))
            }
            Site::Kernel { address, .. } => self.kernel().in_vmlinux(*address),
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
            found.map(leak)
        });
        binary.clone()
    }

    fn kernel(&mut self) -> &'static Kernel {
        self.kernel
            .get_or_insert_with(|| leak(Kernel::load(&self.setup, &self.search, &mut self.notes)))
    }
}

fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}
