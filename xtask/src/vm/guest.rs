//! The machines that QEMU emulates, and the tests that each of them runs.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;

use super::debian::{Archive, DebianKernel};
use crate::arch::Arch;

pub const TIMEOUT: &str = "900s";

/// A virtual machine, and the tests that run in it.
pub struct Guest {
    pub name: &'static str,
    pub kernel: &'static str,
    /// The options for QEMU.
    options: &'static str,
    /// The kernel's boot parameters.
    parameters: &'static str,
    /// The prefixes of the names of its tests in tests/vm, in the order in which they run.
    modules: &'static [&'static str],
}

const TWO_NODES: &str = "-smp 4,sockets=2 \
    -object memory-backend-ram,id=m0,size=512M -numa node,nodeid=0,cpus=0-1,memdev=m0 \
    -object memory-backend-ram,id=m1,size=512M -numa node,nodeid=1,cpus=2-3,memdev=m1";
/// Lockdown cannot be undone, so it comes last.
const ON_EACH_KERNEL: &[&str] = &["hardware", "survival", "agent", "verifier", "lockdown"];

/// The slowest guests come first, so that they start first.
const X86_64: [Guest; 7] = [
    Guest::new("wide", "6.12", "-smp 64", &["wide"]),
    Guest::new("5.10", "5.10", TWO_NODES, ON_EACH_KERNEL),
    Guest::new("6.1", "6.1", TWO_NODES, ON_EACH_KERNEL),
    Guest::new("6.12", "6.12", TWO_NODES, ON_EACH_KERNEL),
    Guest::new("isolated", "6.12", "-smp 4", &["isolated"]).booted_with("isolcpus=2 nohz_full=3"),
    Guest::new("systemd", "6.1", "-smp 4", &["service"]).booted_with("C2C_SYSTEMD=1"),
    Guest::new("sparse", "6.1", "-smp 2", &["sparse"]).booted_with("possible_cpus=256"),
];

/// This CPU gives Apple as its maker, and signs return addresses.
const APPLE: &str = "-cpu max,midr=0x610f0000,pauth-impdef=on,sve=off";
const ON_NEOVERSE: &[&str] = &["arm64::any", "arm64::neoverse", "verifier"];

/// Each of these has another kind of CPU.
const ARM64: [Guest; 3] = [
    Guest::new("neoverse", "6.1", "-cpu neoverse-n1", ON_NEOVERSE),
    // It has no atomic instructions, so every atomic operation is a pair of exclusives.
    Guest::new("cortex", "5.10", "-cpu cortex-a72", &["arm64::any", "verifier"]),
    Guest::new("apple", "6.12", APPLE, &["arm64::any::an_atomic", "arm64::apple", "verifier"]),
];

pub fn all(arch: Arch) -> &'static [Guest] {
    match arch {
        Arch::X86_64 => &X86_64,
        Arch::Arm64 => &ARM64,
    }
}

pub fn emulator(arch: Arch, directory: &Path) -> Result<PathBuf> {
    match arch {
        Arch::X86_64 => Ok("qemu-system-x86_64".into()),
        // In Debian 12's own QEMU, an atomic instruction trips no watchpoint if CPUs run side by
        // side.
        Arch::Arm64 => {
            Archive::open(directory, Arch::HOST, Some("bookworm-backports"))?.qemu_for_arm64()
        }
    }
}

/// Returns how many of this machine's CPUs a guest keeps busy.
pub fn threads(arch: Arch) -> usize {
    match arch {
        Arch::X86_64 => 1,
        Arch::Arm64 => 2,
    }
}

impl Guest {
    const fn new(
        name: &'static str,
        kernel: &'static str,
        options: &'static str,
        modules: &'static [&'static str],
    ) -> Self {
        Self { name, kernel, options, parameters: "", modules }
    }

    const fn booted_with(self, parameters: &'static str) -> Self {
        Self { parameters, ..self }
    }

    /// Returns the prefixes of its tests' names, narrowed to those that start with `filter`.
    pub fn tests(&self, filter: &str) -> Vec<String> {
        let narrowed = |module: &&str| match module.starts_with(filter) {
            true => Some(format!("vm::{module}")),
            false => filter.starts_with(module).then(|| format!("vm::{filter}")),
        };
        self.modules.iter().filter_map(narrowed).collect()
    }

    /// Returns the command that boots the guest, with no network, and logs its console.
    pub fn command(
        &self,
        emulator: &Path,
        kernel: &DebianKernel,
        initramfs: &Path,
        filter: &str,
        log: &Path,
    ) -> Result<Command> {
        let mut qemu = Command::new("timeout");
        qemu.args(["--foreground", TIMEOUT]).arg(emulator);
        let console = match kernel.spec.arch {
            Arch::X86_64 => {
                // With a thread for each CPU, QEMU's watchpoints sometimes crash the guest.
                qemu.args(["-accel", "tcg,thread=single"]);
                // QEMU 7.2's cmpxchg16b can leave a pointer's bits in the flags. The kernel's
                // allocator uses it if it is offered, and an interrupt just after it then crashes
                // the guest.
                qemu.args(["-cpu", "qemu64,vendor=GenuineIntel,cx16=off"]);
                "ttyS0"
            }
            Arch::Arm64 => {
                // Hits count only from threads that run side by side.
                qemu.args(["-accel", "tcg,thread=multi", "-machine", "virt", "-smp", "2"]);
                // It would otherwise try to load the other QEMU's sound drivers.
                qemu.args(["-audio", "none"]);
                "ttyAMA0"
            }
        };
        qemu.args(self.options.split_whitespace()).args(["-m", "1G", "-nic", "none", "-no-reboot"]);
        qemu.args(["-display", "none", "-monitor", "none", "-serial", "stdio"]);
        qemu.arg("-kernel").arg(kernel.image()).arg("-initrd").arg(initramfs).arg("-append");
        qemu.arg(format!(
            "console={console} quiet panic=-1 oops=panic mitigations=off no_timer_check nowatchdog {} C2C_GUEST={}",
            self.parameters,
            self.tests(filter).join(",")
        ));
        qemu.stdin(Stdio::null()).stdout(File::create(log)?);
        Ok(qemu)
    }
}
