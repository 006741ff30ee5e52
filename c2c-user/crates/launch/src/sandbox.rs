//! Confines a helper process that parses files which others control. It is left with no privilege,
//! and can only compute, and use the descriptors that it is given.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_int, c_long, c_void};
use std::fs;

use anyhow::{Context, Result};
use caps::CapSet;
use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use nix::unistd::{Gid, Uid, geteuid, setgroups, setresgid, setresuid};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

/// The id of the user and of the group `nobody`.
pub const NOBODY: u32 = 65534;

/// Every other system call fails. None of these reaches another process, or opens a file.
const ALLOWED: [c_long; 27] = [
    // These use the descriptors that it has.
    libc::SYS_read,
    libc::SYS_pread64,
    libc::SYS_recvfrom,
    libc::SYS_recvmsg,
    libc::SYS_write,
    libc::SYS_pwrite64,
    libc::SYS_sendto,
    libc::SYS_lseek,
    libc::SYS_fstat,
    libc::SYS_newfstatat,
    libc::SYS_statx,
    libc::SYS_close,
    // These manage its own memory.
    libc::SYS_brk,
    libc::SYS_mmap,
    libc::SYS_mremap,
    libc::SYS_munmap,
    libc::SYS_madvise,
    libc::SYS_memfd_create,
    // Rust and the C library need these to run, to crash and to end.
    libc::SYS_clock_gettime,
    libc::SYS_futex,
    libc::SYS_getrandom,
    libc::SYS_restart_syscall,
    libc::SYS_rt_sigaction,
    libc::SYS_rt_sigprocmask,
    libc::SYS_rt_sigreturn,
    libc::SYS_sigaltstack,
    libc::SYS_exit_group,
];

/// Confines this process for good. It must have just one thread, and it is killed when the thread
/// that started it ends.
pub fn enter() -> Result<()> {
    close_inherited_descriptors()?;
    give_up_privileges().context("cannot give up privileges")?;
    // A change of ids clears this setting, so it comes after that.
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    filter_system_calls().context("cannot install a seccomp filter")
}

/// Closes all but the standard streams, since the shell that started us may have left any files
/// open.
fn close_inherited_descriptors() -> Result<()> {
    let names = fs::read_dir("/proc/self/fd")?.flatten().map(|entry| entry.file_name());
    let open = Vec::from_iter(names.filter_map(|name| name.to_str()?.parse::<c_int>().ok()));
    for descriptor in open.into_iter().filter(|it| *it > libc::STDERR_FILENO) {
        // SAFETY: nothing in this new process owns a descriptor yet.
        unsafe { libc::close(descriptor) };
    }
    Ok(())
}

fn give_up_privileges() -> Result<()> {
    // This needs a capability that the agent has dropped, and only a later exec would use the set.
    _ = caps::clear(None, CapSet::Bounding);
    if geteuid().is_root() {
        let (uid, gid) = (Uid::from_raw(NOBODY), Gid::from_raw(NOBODY));
        let changed = setgroups(&[])
            .and_then(|()| setresgid(gid, gid, gid))
            .and_then(|()| setresuid(uid, uid, uid));
        match changed {
            // Root in a container may have no other user to become. The filter confines it alike.
            Err(Errno::EPERM | Errno::EINVAL) => {}
            other => other?,
        }
    }
    for set in [CapSet::Inheritable, CapSet::Effective, CapSet::Permitted] {
        caps::clear(None, set)?;
    }
    // No other process of this user's can then read its memory or take its descriptors.
    prctl::set_dumpable(false)?;
    Ok(prctl::set_no_new_privs()?)
}

fn filter_system_calls() -> Result<()> {
    let action = SigAction::new(SigHandler::SigAction(reopen), SaFlags::empty(), SigSet::empty());
    // SAFETY: the handler allocates nothing and takes no lock.
    unsafe { sigaction(Signal::SIGSYS, &action) }?;
    SigSet::from(Signal::SIGSYS).thread_unblock()?;
    let command = |command: c_int| {
        let is_it =
            SeccompCondition::new(1, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, command as u64);
        SeccompRule::new(vec![is_it?])
    };
    let mut allowed = BTreeMap::from(ALLOWED.map(|call| (call, Vec::new())));
    allowed.insert(libc::SYS_fcntl, vec![command(libc::F_GETFD)?, command(libc::F_DUPFD_CLOEXEC)?]);
    // Of two filters the stricter answer holds, and a trap is stricter than an error.
    for (calls, others, listed) in [
        ([(libc::SYS_openat, Vec::new())].into(), SeccompAction::Allow, SeccompAction::Trap),
        (allowed, SeccompAction::Errno(libc::EPERM as u32), SeccompAction::Allow),
    ] {
        let filter = SeccompFilter::new(calls, others, listed, std::env::consts::ARCH.try_into()?)?;
        seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?;
    }
    Ok(())
}

/// Stands in for `openat`, since blazesym takes a file only by its path. Opening /proc/self/fd/N
/// gives a duplicate of that descriptor, and no other path exists.
extern "C" fn reopen(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes the interrupted call's registers, which are ours until we return.
    let registers = unsafe { &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext };
    #[cfg(target_arch = "x86_64")]
    let (path, result) =
        (registers.gregs[libc::REG_RSI as usize], &mut registers.gregs[libc::REG_RAX as usize]);
    #[cfg(target_arch = "aarch64")]
    let (path, result) = (registers.regs[1], &mut registers.regs[0]);
    // SAFETY: that register has the call's second argument, which is a C string.
    let path = unsafe { CStr::from_ptr(path as *const _) };
    let descriptor =
        path.to_str().ok().and_then(|it| it.strip_prefix("/proc/self/fd/")?.parse().ok());
    // SAFETY: the call takes integers, and its caller owns the new descriptor as after any open.
    let duplicate = descriptor.map(|it| unsafe { libc::fcntl(it, libc::F_DUPFD_CLOEXEC, 0) });
    *result = duplicate.filter(|it| *it >= 0).unwrap_or(-libc::ENOENT) as _;
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::process::Command;

    use super::*;

    const CHILD: &str = "C2C_LIVE_TEST_SANDBOX";

    /// Runs itself again, with a file as its standard input.
    #[test]
    fn a_confined_process_reads_what_it_was_given_and_reaches_nothing_else() {
        if let Some(path) = std::env::var_os(CHILD) {
            enter().unwrap();
            let mut given = String::new();
            fs::File::open("/proc/self/fd/0").unwrap().read_to_string(&mut given).unwrap();
            let reached = [
                fs::File::open(&path).is_ok(),
                fs::remove_file(&path).is_ok(),
                std::os::unix::net::UnixDatagram::unbound().is_ok(),
                Command::new("/bin/true").status().is_ok(),
                nix::sys::signal::kill(nix::unistd::Pid::from_raw(0), None).is_ok(),
            ];
            std::process::exit(if given == "given" && reached == [false; 5] { 42 } else { 1 });
        }
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "given").unwrap();
        let output = Command::new(std::env::current_exe().unwrap())
            .args(["--nocapture", "--exact", std::thread::current().name().unwrap()])
            .env(CHILD, file.path())
            .stdin(file.reopen().unwrap())
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(42), "{output:?}");
    }
}
