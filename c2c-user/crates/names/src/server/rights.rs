//! Opening files whose paths someone else controls.

use std::fs::{File, Metadata};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{OFlag, OpenHow, ResolveFlag, openat2};
use nix::unistd::{Gid, Uid, getegid, geteuid, getgroups, setfsgid, setfsuid, setgroups};

use crate::wire::{Owner, View};

impl Owner {
    pub fn of(file: &Metadata) -> Self {
        Self { uid: file.uid(), gid: file.gid(), groups: Vec::new() }
    }

    /// Runs `action` with this user's access to files. Only root has rights to give up.
    pub fn acting<T>(&self, action: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        if self.uid == 0 || !geteuid().is_root() {
            return action();
        }
        let ours = getgroups()?;
        setgroups(&self.groups.iter().copied().map(Gid::from_raw).collect::<Vec<_>>())?;
        let uid = Uid::from_raw(self.uid);
        setfsgid(Gid::from_raw(self.gid));
        setfsuid(uid);
        // The call reports no error, only the id that was in force.
        let result = if setfsuid(uid) == uid { action() } else { Err(Errno::EPERM.into()) };
        setfsuid(geteuid());
        setfsgid(getegid());
        setgroups(&ours)?;
        result
    }
}

impl View {
    /// Opens a regular file as the process would: within its root, and with its rights.
    pub fn open(&self, path: &Path) -> io::Result<File> {
        let root = self.root.as_ref().map(|root| locate(root.as_ref())).transpose()?;
        let open =
            || reopen(&root.as_ref().map_or_else(|| locate(path), |root| locate_in(root, path))?);
        match &self.owner {
            Some(owner) => owner.acting(open),
            None => open(),
        }
    }
}

/// Opens a regular file with our own rights.
pub fn open(path: &Path) -> io::Result<File> {
    reopen(&locate(path)?)
}

pub fn path_of(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// Finds a file without opening it: opening a FIFO waits, and opening a device acts on it.
fn locate(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_PATH).open(path)
}

fn locate_in(root: &File, path: &Path) -> io::Result<File> {
    let resolve = ResolveFlag::RESOLVE_IN_ROOT | ResolveFlag::RESOLVE_NO_MAGICLINKS;
    let how = OpenHow::new().flags(OFlag::O_PATH | OFlag::O_CLOEXEC).resolve(resolve);
    // A rename elsewhere on the machine can make the kernel ask for another try.
    let mut tries = std::iter::repeat_with(|| openat2(root, path, how)).take(8);
    let found: nix::Result<OwnedFd> =
        tries.find(|tried| !matches!(tried, Err(Errno::EAGAIN))).unwrap_or(Err(Errno::EAGAIN));
    Ok(found?.into())
}

fn reopen(found: &File) -> io::Result<File> {
    if !found.metadata()?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    // Without the flag, a lease on the file would keep us waiting.
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path_of(found))
}
