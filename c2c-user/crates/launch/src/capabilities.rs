//! Works out which capabilities a long-running agent needs, and drops the others.

use anyhow::{Context, Result};
use caps::Capability::*;
use caps::{CapSet, CapsHashSet};
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};

/// The Linux capabilities that the agent keeps.
pub struct Capabilities(CapsHashSet);

impl Capabilities {
    /// Returns those of our capabilities that are needed. `paranoia` is
    /// `kernel.perf_event_paranoid`.
    pub fn needed(paranoia: Option<i64>) -> Result<Self> {
        let held = caps::read(None, CapSet::Permitted).context("cannot read our capabilities")?;
        let may_lock = getrlimit(Resource::RLIMIT_MEMLOCK).is_ok_and(|it| it.0 == RLIM_INFINITY);
        let has_narrow_ones = held.contains(&CAP_BPF) && held.contains(&CAP_PERFMON);
        let needs = [
            // These allow maps, perf events and watchpoints.
            (CAP_BPF, true),
            (CAP_PERFMON, true),
            // These allow reading other processes' mappings, and their files, even deleted ones.
            (CAP_SYS_PTRACE, true),
            (CAP_DAC_READ_SEARCH, true),
            (CAP_CHECKPOINT_RESTORE, true),
            // A path that a target chose is opened with the target's rights, and parsed as
            // `nobody`.
            (CAP_SETUID, true),
            (CAP_SETGID, true),
            // This shows the addresses of the kernel's symbols.
            (CAP_SYSLOG, true),
            // This lets us raise our priority on a crowded machine.
            (CAP_SYS_NICE, true),
            // The rings of perf events count as locked memory.
            (CAP_IPC_LOCK, !may_lock),
            // Debian's and Ubuntu's kernels want it for any perf event, above level 2.
            (CAP_SYS_ADMIN, paranoia > Some(2) || !has_narrow_ones),
            // The process that parses files is another user's, and so is a command under sudo.
            (CAP_KILL, true),
        ];
        let kept = needs.into_iter().filter(|(it, is_needed)| *is_needed && held.contains(it));
        Ok(Self(kept.map(|(capability, _)| capability).collect()))
    }

    /// Drops all other capabilities for good, in this thread and in all that it starts from now on.
    pub fn drop_others(&self) -> Result<()> {
        let drop_others = || -> Result<()> {
            // Without it, root would get them all back with its next program.
            nix::sys::prctl::set_no_new_privs()?;
            if caps::has_cap(None, CapSet::Effective, CAP_SETPCAP)? {
                for other in caps::read(None, CapSet::Bounding)?.difference(&self.0) {
                    caps::drop(None, CapSet::Bounding, *other)?;
                }
            }
            for set in [CapSet::Inheritable, CapSet::Effective, CapSet::Permitted] {
                caps::set(None, set, &(&caps::read(None, set)? & &self.0))?;
            }
            Ok(())
        };
        drop_others()
            .context("cannot give up capabilities; a seccomp filter must allow capset and prctl")
    }
}
