//! Runs the tests of tests/vm in QEMU guests, on Debian's kernels.

mod debian;
mod guest;
mod image;

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Result, ensure};
use debian::{Archive, Kernel};
use guest::{GUESTS, TIMEOUT};

use crate::shell::{Run, release_binary, target_dir};

/// Each kernel's name, its suite if that is not Debian 12, and how the names of its meta-packages end.
const KERNELS: [(&str, Option<&str>, &str); 3] = [
    ("5.10", Some("bullseye"), "cloud-amd64"),
    ("6.1", None, "cloud-amd64"),
    ("6.12", None, "6.12-cloud-amd64"),
];
/// What tests/vm/init prints last, if all went well.
const PASSED: &str = "guest: all tests passed";

#[derive(clap::Args)]
pub struct Options {
    /// Run only the tests whose names start with this, such as hardware::ibs
    #[arg(default_value = "", hide_default_value = true)]
    filter: String,
    /// Boot only this kernel
    #[arg(long, value_parser = KERNELS.map(|(name, ..)| name))]
    kernel: Option<String>,
    /// Test this binary rather than a release build
    #[arg(long)]
    binary: Option<PathBuf>,
}

pub fn run(options: Options) -> Result<()> {
    let directory = target_dir().join("vm");
    let binary = options.binary.map_or_else(release_binary, Ok)?;
    Command::new("qemu-system-x86_64").arg("--version").read()?;
    let tree = image::Tree::build(&directory, &binary)?;
    let mut wanted: Vec<_> =
        GUESTS.iter().filter(|it| !it.tests(&options.filter).is_empty()).collect();
    wanted.retain(|guest| options.kernel.as_ref().is_none_or(|only| only == guest.kernel));
    ensure!(!wanted.is_empty(), "no guest has such tests");

    let log = |name| directory.join(format!("{name}.log"));
    let mut kernels = Vec::new();
    for (name, suite, flavour) in KERNELS {
        if wanted.iter().any(|guest| guest.kernel == name) {
            let kernel = Kernel::fetch(&Archive::open(&directory, suite)?, flavour)?;
            let initramfs = directory.join(format!("{name}.cpio"));
            tree.pack(&kernel.build_stand_in()?, &initramfs)?;
            kernels.push((name, kernel, initramfs));
        }
    }
    let with_kernel = |guest: &&'static guest::Guest| {
        Some((*guest, kernels.iter().find(|it| it.0 == guest.kernel)?))
    };
    let guests: Vec<_> = wanted.iter().filter_map(with_kernel).collect();
    let commands = guests.iter().map(|(guest, (_, kernel, initramfs))| {
        guest.command(&kernel.image(), initramfs, &options.filter, &log(guest.name))
    });
    run_on_each_cpu(commands.collect::<Result<_>>()?);

    let mut failed = Vec::new();
    for (guest, (_, kernel, _)) in guests {
        let console = String::from_utf8_lossy(&fs::read(log(guest.name))?).replace('\r', "");
        println!("Guest {}, on Linux {}\n{console}", guest.name, kernel.release);
        if !console.contains(PASSED) {
            failed.push(guest.name);
        }
    }
    ensure!(failed.is_empty(), "failed, or took over {TIMEOUT}, in {}", failed.join(" and "));
    Ok(())
}

/// A guest that shared a CPU would get too few samples. Its log shows how it fared.
fn run_on_each_cpu(commands: Vec<Command>) {
    let waiting = Mutex::new(commands.into_iter());
    let next = || waiting.lock().ok()?.next();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| std::iter::from_fn(next).for_each(|mut guest| drop(guest.status())));
        }
    });
}
