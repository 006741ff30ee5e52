//! Runs the tests of tests/vm in QEMU guests, on each of Debian's kernels.

mod debian;
mod image;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use debian::Kernel;

use crate::shell::{Run, release_binary, target_dir};

/// Each kernel's name, and how the names of its meta-packages end.
const KERNELS: [(&str, &str); 2] = [("6.1", "cloud-amd64"), ("6.12", "6.12-cloud-amd64")];
/// What tests/vm/init prints last, if all went well.
const PASSED: &str = "guest: all tests passed";
const TIMEOUT: &str = "600s";

#[derive(clap::Args)]
pub struct Options {
    /// Run only the tests whose names start with this, such as hardware::ibs
    filter: Option<String>,
    /// Boot only this kernel
    #[arg(long, value_parser = KERNELS.map(|(name, _)| name))]
    kernel: Option<String>,
    /// Test this binary rather than a release build
    #[arg(long)]
    binary: Option<PathBuf>,
}

pub fn run(options: Options) -> Result<()> {
    let directory = target_dir().join("vm");
    let binary = options.binary.map_or_else(release_binary, Ok)?;
    let tree = image::Tree::build(&directory, &binary)?;
    let mut guests = Vec::new();
    for (name, flavour) in KERNELS {
        if options.kernel.as_ref().is_none_or(|only| only == name) {
            let kernel = Kernel::fetch(&directory, flavour)?;
            let initramfs = directory.join(format!("{name}.cpio"));
            tree.pack(&kernel.build_stand_in()?, &initramfs)?;
            let log = directory.join(format!("{name}.log"));
            let filter = options.filter.as_deref().unwrap_or_default();
            guests.push((qemu(&kernel.image(), &initramfs, filter, &log)?, kernel.release, log));
        }
    }
    let started = guests.iter_mut().map(|(qemu, ..)| qemu.spawn().context("cannot start timeout"));
    for mut guest in started.collect::<Result<Vec<_>>>()? {
        guest.wait()?;
    }
    let mut failed = Vec::new();
    for (_, release, log) in guests {
        let console = String::from_utf8_lossy(&fs::read(log)?).replace('\r', "");
        println!("Linux {release}\n{console}");
        if !console.contains(PASSED) {
            failed.push(release);
        }
    }
    ensure!(failed.is_empty(), "failed, or took over {TIMEOUT}, on {}", failed.join(" and "));
    Ok(())
}

/// Four CPUs on two NUMA nodes, and no network.
fn qemu(kernel: &Path, initramfs: &Path, filter: &str, log: &Path) -> Result<Command> {
    Command::new("qemu-system-x86_64").arg("--version").read()?;
    let mut qemu = Command::new("timeout");
    qemu.args(["--foreground", TIMEOUT, "qemu-system-x86_64"]);
    // With a thread for each CPU, QEMU's watchpoints sometimes crash the guest.
    qemu.args(["-accel", "tcg,thread=single", "-cpu", "qemu64,vendor=GenuineIntel"]);
    qemu.args(["-smp", "4,sockets=2", "-m", "1G", "-nic", "none", "-no-reboot"]);
    qemu.args(["-display", "none", "-monitor", "none", "-serial", "stdio"]);
    for (node, cpus) in ["0-1", "2-3"].iter().enumerate() {
        qemu.args(["-object", &format!("memory-backend-ram,id=m{node},size=512M")]);
        qemu.args(["-numa", &format!("node,nodeid={node},cpus={cpus},memdev=m{node}")]);
    }
    qemu.arg("-kernel").arg(kernel).arg("-initrd").arg(initramfs).arg("-append");
    qemu.arg(format!(
        "console=ttyS0 quiet panic=-1 oops=panic mitigations=off no_timer_check nowatchdog C2C_GUEST=vm::{filter}"
    ));
    qemu.stdin(Stdio::null()).stdout(File::create(log)?);
    Ok(qemu)
}
