//! Runs the tests of tests/vm in QEMU guests, on Debian's kernels.

mod debian;
mod guest;
mod image;

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Result, ensure};
use debian::{DebianKernel, KernelSpec};
use guest::TIMEOUT;

use crate::arch::Arch::{self, Arm64, X86_64};
use crate::shell::{Execute, target_dir};

static KERNELS: [KernelSpec; 6] = [
    KernelSpec { suite: Some("bullseye"), ..KernelSpec::new(X86_64, "5.10", "cloud-amd64") },
    KernelSpec::new(X86_64, "6.1", "cloud-amd64"),
    KernelSpec::new(X86_64, "6.12", "6.12-cloud-amd64"),
    KernelSpec { suite: Some("bullseye"), ..KernelSpec::new(Arm64, "5.10", "cloud-arm64") },
    KernelSpec { module: Some("never_steps"), ..KernelSpec::new(Arm64, "6.1", "cloud-arm64") },
    KernelSpec { suite: Some("trixie"), ..KernelSpec::new(Arm64, "6.12", "arm64-16k") },
];
/// tests/vm/init prints this last, if all went well.
const PASSED: &str = "guest: all tests passed";

/// The flags of `cargo xtask vm`.
#[derive(clap::Args)]
pub struct Options {
    /// Run only the tests whose names start with this, such as hardware::ibs
    #[arg(default_value = "", hide_default_value = true)]
    filter: String,
    /// The guests' architecture
    #[arg(long, default_value = "x86-64")]
    arch: Arch,
    /// Boot only this kernel
    #[arg(long, value_parser = ["5.10", "6.1", "6.12"])]
    kernel: Option<String>,
    /// Test this binary rather than a fresh build
    #[arg(long)]
    binary: Option<PathBuf>,
}

pub fn run(options: Options) -> Result<()> {
    let arch = options.arch;
    let directory = target_dir().join("vm").join(arch.debian());
    let emulator = guest::emulator(arch, &directory)?;
    Command::new(&emulator).arg("--version").read()?;
    let mut wanted: Vec<_> =
        guest::all(arch).iter().filter(|it| !it.tests(&options.filter).is_empty()).collect();
    wanted.retain(|guest| options.kernel.as_ref().is_none_or(|only| only == guest.kernel));
    ensure!(!wanted.is_empty(), "no guest has such tests");

    let tree = image::Tree::build(&directory, arch, options.binary)?;
    let log = |name| directory.join(format!("{name}.log"));
    let mut kernels = Vec::new();
    for spec in KERNELS.iter().filter(|spec| spec.arch == arch) {
        if wanted.iter().any(|guest| guest.kernel == spec.name) {
            let kernel = DebianKernel::fetch(&directory, spec)?;
            let module = spec.module.map(|name| kernel.build_module(name)).transpose()?;
            let initramfs = directory.join(format!("{}.cpio", spec.name));
            tree.pack(module.as_deref(), &initramfs)?;
            kernels.push((kernel, initramfs));
        }
    }
    let with_kernel = |guest: &&'static guest::Guest| {
        Some((*guest, kernels.iter().find(|(it, _)| it.spec.name == guest.kernel)?))
    };
    let guests: Vec<_> = wanted.iter().filter_map(with_kernel).collect();
    let commands = guests.iter().map(|(guest, (kernel, initramfs))| {
        guest.command(&emulator, kernel, initramfs, &options.filter, &log(guest.name))
    });
    let cpus = std::thread::available_parallelism().map_or(1, usize::from);
    run_side_by_side(commands.collect::<Result<_>>()?, (cpus / guest::threads(arch)).max(1));

    let mut failed = Vec::new();
    for (guest, (kernel, _)) in guests {
        let console = String::from_utf8_lossy(&fs::read(log(guest.name))?).replace('\r', "");
        println!("Guest {}, on Linux {}\n{console}", guest.name, kernel.release);
        // A name that matches no test would pass.
        if !console.contains(PASSED) || console.contains("running 0 tests") {
            failed.push(guest.name);
        }
    }
    let names = failed.join(" and ");
    ensure!(failed.is_empty(), "failed, found no test, or took over {TIMEOUT}, in {names}");
    Ok(())
}

/// Runs at most `at_once` guests at a time, since one that shared a CPU would get too few samples.
/// Their exit statuses are ignored, because their logs show how they fared.
fn run_side_by_side(commands: Vec<Command>, at_once: usize) {
    let waiting = Mutex::new(commands.into_iter());
    let next = || waiting.lock().ok()?.next();
    std::thread::scope(|scope| {
        for _ in 0..at_once {
            scope.spawn(|| std::iter::from_fn(next).for_each(|mut guest| drop(guest.status())));
        }
    });
}
