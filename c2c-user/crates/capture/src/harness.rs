//! A harness for tests and benchmarks, which feeds samples to the BPF programs through
//! BPF_PROG_TEST_RUN.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use aya::programs::{RawTracePoint, RawTracePointRunOptions, TestRun};
use c2c_ebpf::layout::{BpfConfig, INJECT_HARDWARE, INJECT_NOTHING, INJECT_TIMER, WatchHit};
use c2c_model::*;
use nix::sched::{CpuSet, sched_getcpu, sched_setaffinity};

use super::Options;
use super::bpf::{Bpf, Capacity};
use super::counts::KernelCounts;
use super::stacks::NoInspector;
use super::targets::Targets;
use super::window::Windows;

/// The loaded BPF programs, with this process as their target.
pub struct Harness {
    pub counts: KernelCounts,
    windows: Windows,
    pub capacity: Capacity,
    bpf: Bpf,
    _targets: Targets,
}

impl Harness {
    /// Loads the programs. Returns `None`, and says so, if the test has to skip for lack of root.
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
        let counts = KernelCounts::new(&mut bpf, capacity, Box::new(NoInspector)).unwrap();
        Some(Self { counts, windows, capacity, bpf, _targets: targets })
    }

    /// Opens a window on some words of a line for one thread, and returns its hits.
    pub fn watch(
        &mut self,
        tid: Tid,
        line: Address,
        words: &[u8],
        length: Duration,
    ) -> io::Result<Vec<WatchHit>> {
        let (watched, hit_limit, delay) = (Watched::Thread(tid), MIN_HITS, Duration::ZERO);
        let places = &[WatchPlace { watched, cpu: Cpu(0), line, hit_limit }];
        let words = &Vec::from_iter(words.iter().copied().map(Word));
        let request = WindowRequest { places, words, delay, length, measures: false };
        Ok(self.windows.watch(&request)?.traps)
    }

    pub fn injector(&self) -> Injector<'_> {
        Injector::new(&self.bpf)
    }

    /// Borrows the two halves apart, so that one thread can inject while another drains.
    pub fn split(&mut self) -> (Injector<'_>, &mut KernelCounts) {
        (Injector::new(&self.bpf), &mut self.counts)
    }
}

/// Drains the counts, with no process known.
pub fn drain(counts: &mut KernelCounts) -> Batch {
    counts.drain(&Processes::default()).unwrap()
}

/// A cache line for a test to watch.
#[derive(Default)]
#[repr(align(64))]
pub struct TestLine(pub [AtomicU64; 8]);

/// Calls `watch` with a thread that keeps calling `write` on a line, and with that line's address.
pub fn beside_a_writer<T>(write: fn(&TestLine), watch: impl FnOnce(Tid, Address) -> T) -> T {
    let (line, stop) = (TestLine::default(), AtomicBool::new(false));
    let (sender, tid) = std::sync::mpsc::channel();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            sender.send(Tid(nix::unistd::gettid().as_raw() as u32)).unwrap();
            while !stop.load(Relaxed) {
                write(&line);
            }
        });
        let result = watch(tid.recv().unwrap(), Address((&raw const line) as u64));
        stop.store(true, Relaxed);
        result
    })
}

/// Runs the `inject` program, which makes up one sample from its arguments.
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

    /// Runs the program without a sample, to measure the cost of the call alone.
    pub fn nothing(&self) {
        self.run(&[INJECT_NOTHING]);
    }

    fn run(&self, arguments: &[u64]) {
        let mut options = RawTracePointRunOptions::new();
        options.args[..arguments.len()].copy_from_slice(arguments);
        self.0.test_run(options).unwrap();
    }
}

/// Pins this thread, since admission depends on the CPU.
pub fn stay_on_this_cpu() {
    let mut cpus = CpuSet::new();
    cpus.set(sched_getcpu().unwrap()).unwrap();
    sched_setaffinity(nix::unistd::Pid::from_raw(0), &cpus).unwrap();
}
