//! The kernel aggregator, driven through BPF_PROG_TEST_RUN by tests and benchmarks.

use std::io;
use std::time::Duration;

use aya::programs::{RawTracePoint, RawTracePointRunOptions, TestRun};
use c2c_ebpf::layout::{BpfConfig, INJECT_HARDWARE, INJECT_NOTHING, INJECT_TIMER, WatchHit};
use c2c_model::{Address, Cpu, MIN_HITS, Pid, Tid, WatchPlace, Watched, WindowRequest, Word};
use nix::sched::{CpuSet, sched_getcpu, sched_setaffinity};

use super::Options;
use super::bpf::{Bpf, Capacity};
use super::counts::Counts;
use super::stacks::NoInspector;
use super::targets::Targets;
use super::window::Windows;

pub struct Rig {
    pub counts: Counts,
    windows: Windows,
    pub capacity: Capacity,
    bpf: Bpf,
    _targets: Targets,
}

impl Rig {
    /// The target is this process. `None`, with a note, if the test has to skip.
    pub fn new(adjust: impl FnOnce(&mut Capacity)) -> Option<Self> {
        if !nix::unistd::geteuid().is_root() {
            assert!(std::env::var_os("CI").is_none(), "this test needs root");
            let note = format!("skipped {}: it needs root\n", std::thread::current().name()?);
            std::io::Write::write_all(&mut std::io::stderr(), note.as_bytes()).unwrap();
            return None;
        }
        let config = BpfConfig { own_pid: 0, ..Options::default().config().unwrap() };
        let mut capacity = Capacity::for_machine(2, true, None);
        adjust(&mut capacity);
        let mut bpf = Bpf::load(config, capacity).unwrap();
        bpf.raw_tracepoint("inject").unwrap();
        let windows = Windows::new(&mut bpf).unwrap();
        let mut targets = Targets::new(&mut bpf).unwrap();
        targets.add_trees(&[Pid(std::process::id())]).unwrap();
        Some(Self {
            counts: Counts::new(&mut bpf, capacity, Box::new(NoInspector)).unwrap(),
            windows,
            capacity,
            bpf,
            _targets: targets,
        })
    }

    /// The traps of one thread on some words of a line.
    pub fn watch(
        &mut self,
        tid: Tid,
        line: Address,
        words: &[u8],
        length: Duration,
    ) -> io::Result<Vec<WatchHit>> {
        let places =
            [WatchPlace { watched: Watched::Thread(tid), cpu: Cpu(0), line, hit_limit: MIN_HITS }];
        let words = Vec::from_iter(words.iter().copied().map(Word));
        Ok(self
            .windows
            .watch(&WindowRequest {
                places: &places,
                words: &words,
                delay: Duration::ZERO,
                length,
                measures: false,
            })?
            .traps)
    }

    pub fn injector(&self) -> Injector<'_> {
        Injector::new(&self.bpf)
    }

    /// For injecting on one thread while another drains.
    pub fn split(&mut self) -> (Injector<'_>, &mut Counts) {
        (Injector::new(&self.bpf), &mut self.counts)
    }
}

pub struct Injector<'a>(pub &'a RawTracePoint);

impl<'a> Injector<'a> {
    fn new(bpf: &'a Bpf) -> Self {
        Self(bpf.ebpf.program("inject").unwrap().try_into().unwrap())
    }

    pub fn hardware(&self, ip: u64, address: u64, source: u64, cycles: u64) {
        self.run(&[INJECT_HARDWARE, ip, address, source, cycles]);
    }

    pub fn timer(&self, ip: u64, every_register: u64) {
        self.run(&[INJECT_TIMER, ip, every_register]);
    }

    /// The cost of the call alone.
    pub fn nothing(&self) {
        self.run(&[INJECT_NOTHING]);
    }

    fn run(&self, arguments: &[u64]) {
        let mut options = RawTracePointRunOptions::new();
        options.args[..arguments.len()].copy_from_slice(arguments);
        self.0.test_run(options).unwrap();
    }
}

/// Admission depends on the CPU.
pub fn stay_on_this_cpu() {
    let mut cpus = CpuSet::new();
    cpus.set(sched_getcpu().unwrap()).unwrap();
    sched_setaffinity(nix::unistd::Pid::from_raw(0), &cpus).unwrap();
}
