//! Checks whether this process may profile at all, and says how to fix it if not.

use std::fs::read_to_string;
use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{Resource, getrlimit};

const CAP_SYS_ADMIN: u64 = 1 << 21;
const CAP_PERFMON_AND_BPF: u64 = 0b11 << 38;
const INITIAL_PID_NAMESPACE: u64 = 0xefff_fffc;
const INITIAL_USER_NAMESPACE: u64 = 0xefff_fffd;

pub fn check_capabilities() -> Result<()> {
    let status = procfs::process::Process::myself().and_then(|myself| myself.status());
    let effective = status.context("cannot read /proc/self/status; mount /proc")?.capeff;
    ensure!(
        namespace("user").is_none_or(|inode| inode == INITIAL_USER_NAMESPACE),
        "root in a user namespace, as in a rootless container, may not load BPF programs. Run \
         c2c-live on the host, or in a container started by root with --privileged."
    );
    let enough =
        effective & CAP_SYS_ADMIN != 0 || effective & CAP_PERFMON_AND_BPF == CAP_PERFMON_AND_BPF;
    ensure!(
        enough || !nix::unistd::geteuid().is_root(),
        "this root lacks CAP_BPF and CAP_PERFMON, as in an unprivileged container. Start the \
         container with --privileged, or with --cap-add BPF,PERFMON,SYS_PTRACE,SYS_ADMIN."
    );
    ensure!(
        enough,
        "profiling needs root, to load a BPF program. Run it with sudo, or grant it CAP_BPF, \
         CAP_PERFMON and CAP_SYS_PTRACE."
    );
    Ok(())
}

/// Fails unless enough files may be open: some for maps and programs, and a few for each CPU.
pub fn check_descriptor_limit(cpus: usize) -> Result<()> {
    let ((limit, _), needed) = (getrlimit(Resource::RLIMIT_NOFILE)?, 56 + 6 * cpus as u64);
    ensure!(
        limit >= needed,
        "only {limit} files may be open, and {needed} are needed. Raise `ulimit -n`."
    );
    Ok(())
}

pub fn check_lockdown() -> Result<()> {
    let modes = read_to_string("/sys/kernel/security/lockdown").unwrap_or_default();
    ensure!(!modes.contains("[confidentiality]"), LOCKED_DOWN);
    Ok(())
}

pub const LOCKED_DOWN: &str = "the kernel is locked down in confidentiality mode, which forbids BPF \
    programs to read samples. Boot with lockdown=integrity, or without lockdown.";

/// Returns the inode of our pid namespace, or `None` if that is the initial one.
pub fn pid_namespace() -> Option<u32> {
    namespace("pid").filter(|inode| *inode != INITIAL_PID_NAMESPACE)?.try_into().ok()
}

fn namespace(kind: &str) -> Option<u64> {
    Some(std::fs::metadata(format!("/proc/self/ns/{kind}")).ok()?.ino())
}

/// Reads a number from /proc/sys/kernel.
pub fn kernel_setting(name: &str) -> Option<i64> {
    kernel_text(name)?.parse().ok()
}

pub(super) fn kernel_text(name: &str) -> Option<String> {
    Some(read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().into())
}
