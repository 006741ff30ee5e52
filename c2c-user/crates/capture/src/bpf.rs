//! Loads the BPF object, and hands out its programs and maps.

use std::os::fd::{AsFd, OwnedFd};

use anyhow::{Context, Result, anyhow, bail};
use aya::maps::{Map, MapData};
use aya::programs::{PerfEvent, ProgramError, RawTracePoint};
use aya::{Ebpf, EbpfLoader};
use bytemuck::Pod;
use c2c_ebpf::class::Op;
use c2c_ebpf::layout::BpfConfig;
use c2c_model::SampleSource;

use super::options::CallGraph;
use crate::machine::privileges::LOCKED_DOWN;

static OBJECT: &[u8] = aya::include_bytes_aligned!("../../../../c2c-ebpf/c2c.bpf.o");

pub const STALE_OBJECT: &str = "the BPF object is stale; rebuild it";

/// Wraps a type that bytemuck knows to be plain bytes, so that aya accepts it as a map value.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Plain<T>(pub T);

// SAFETY: bytemuck's `Pod` promises all that aya's does.
unsafe impl<T: Pod> aya::Pod for Plain<T> {}

/// The number of entries in each map. docs/internals/limits.md says what happens when one is full.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    pub rows: u32,
    pub recipes: u32,
    pub unknown: u32,
    pub stacks: u32,
    pub admitted: u32,
    /// The size of the ring of copies in bytes, which is a power of two.
    pub copies: u32,
}

impl Capacity {
    /// Sizes the maps for the online `cpus`. A small VM can have hundreds of possible ones.
    pub fn for_machine(cpus: usize, hardware: bool, call_graph: Option<CallGraph>) -> Self {
        let cpus = cpus as u32;
        let rows = c2c_model::row_capacity(cpus, hardware);
        Self {
            rows,
            recipes: 32_768,
            unknown: (cpus * 128).clamp(1024, 8192),
            stacks: if call_graph.is_some() { rows.min(32_768) } else { 1 },
            admitted: if hardware { 65_536 } else { 1 },
            copies: match call_graph {
                Some(CallGraph::Unwinding) => (cpus.next_power_of_two() << 20).min(32 << 20),
                _ => 1 << 20,
            },
        }
    }
}

/// The BPF object with its maps created. Each program is loaded into the kernel when first needed.
pub struct Bpf {
    pub ebpf: Ebpf,
    stacks: bool,
}

impl Bpf {
    pub fn load(config: BpfConfig, capacity: Capacity) -> Result<Self> {
        let log_level = log::max_level() as u8;
        let possible_cpus = aya::util::nr_cpus().map_err(|(_, error)| error);
        let possible_cpus = possible_cpus.context("cannot count CPUs; mount /sys")?;
        let ebpf = EbpfLoader::new()
            // Offsets come in the configuration, so there is nothing to relocate.
            .btf(None)
            .override_global("CONFIG", &Plain(config), true)
            .override_global(aya_log::LEVEL, &log_level, false)
            .map_max_entries("CPUS", possible_cpus as u32)
            .map_max_entries("ROWS_A", capacity.rows)
            .map_max_entries("ROWS_B", capacity.rows)
            .map_max_entries("RECIPES", capacity.recipes)
            .map_max_entries("UNKNOWN", capacity.unknown)
            .map_max_entries("STACKS", capacity.stacks)
            .map_max_entries("ADMITTED", capacity.admitted)
            .map_max_entries("COPIES", capacity.copies)
            .load(OBJECT)
            .map_err(|error| refused(error.into()))?;
        Ok(Self { ebpf, stacks: capacity.stacks > 1 })
    }

    /// Returns the program for a source's events. `op` matters only for hardware sources.
    pub fn program(&mut self, source: SampleSource, op: Op) -> Result<OwnedFd> {
        let name = match (source, op) {
            (SampleSource::Timer, _) => "tick",
            (SampleSource::Watchpoint, _) => "hit",
            (_, Op::Load) => "load",
            (_, Op::Store) => "store",
            (_, Op::Other) => "any_op",
        };
        let name = format!("{name}{}", if self.stacks { "_stacks" } else { "" });
        let program: &mut PerfEvent = self.named(&name)?.try_into()?;
        if program.fd().is_err() {
            program.load().map_err(rejected)?;
        }
        Ok(program.fd()?.as_fd().try_clone_to_owned()?)
    }

    pub fn raw_tracepoint(&mut self, name: &str) -> Result<&mut RawTracePoint> {
        let program: &mut RawTracePoint = self.named(name)?.try_into()?;
        program.load().map_err(rejected)?;
        Ok(program)
    }

    fn named(&mut self, name: &str) -> Result<&mut aya::programs::Program> {
        self.ebpf.program_mut(name).with_context(|| format!("the BPF object has no program {name}"))
    }

    /// Takes a map out of the object. The programs that use it must be loaded before it is dropped.
    pub fn map(&mut self, name: &str) -> Result<Map> {
        self.ebpf.take_map(name).with_context(|| format!("the BPF object has no map {name}"))
    }

    pub fn map_data(&mut self, name: &str) -> Result<MapData> {
        match self.map(name)? {
            Map::Array(data) | Map::HashMap(data) => Ok(data),
            _ => bail!("the BPF map {name} is of an unexpected type"),
        }
    }
}

/// Explains why the verifier rejected a program.
fn rejected(error: ProgramError) -> anyhow::Error {
    let ProgramError::LoadError { io_error, verifier_log } = &error else { return error.into() };
    log::debug!("{verifier_log}");
    // Without securityfs mounted, this is how lockdown first shows.
    if verifier_log.to_string().contains("bpf_probe_read_kernel#113\nprocessed") {
        return anyhow!(LOCKED_DOWN);
    }
    anyhow!(
        "the kernel rejected a BPF program: {io_error}. It must be Linux 5.10 or later, with \
         CONFIG_BPF_EVENTS=y; -v shows the verifier's reason."
    )
}

/// Explains why the maps could not be created.
fn refused(error: anyhow::Error) -> anyhow::Error {
    anyhow!(
        "cannot set up BPF: {error:#}. This needs root and Linux 5.10 or later; in a container, a \
         seccomp profile must allow bpf and perf_event_open, as --privileged does. Before \
         Linux 5.11 it also needs `ulimit -l unlimited`."
    )
}
