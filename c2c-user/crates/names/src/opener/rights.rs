//! Opens files whose paths someone else controls.

use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use c2c_names_wire::{Credentials, FsView, path_of};
use caps::CapSet::Effective;
use caps::Capability::{CAP_SETGID, CAP_SETUID};
use nix::errno::Errno;
use nix::fcntl::{OFlag, OpenHow, ResolveFlag, openat2};
use nix::unistd::{Gid, Uid, getegid, geteuid, getgroups, setfsgid, setfsuid};
use rustix::thread::set_thread_groups;

/// Runs `action` with this user's access to files, and with no capability. An ordinary user, who
/// cannot take on another's ids, keeps their own.
pub fn as_user<T>(user: &Credentials, action: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    if user.uid == 0 {
        return action();
    }
    let capabilities = caps::read(None, Effective).map_err(io::Error::other)?;
    let without_capabilities = || {
        caps::clear(None, Effective).map_err(io::Error::other)?;
        let result = action();
        caps::set(None, Effective, &capabilities).map_err(io::Error::other).and(result)
    };
    if !(geteuid().is_root()
        || capabilities.contains(&CAP_SETUID) && capabilities.contains(&CAP_SETGID))
    {
        return without_capabilities();
    }
    let groups = getgroups()?.into_iter().map(Gid::as_raw).collect();
    let ours = Credentials { uid: geteuid().as_raw(), gid: getegid().as_raw(), groups };
    let result = take_ids(user).and_then(|()| without_capabilities());
    take_ids(&ours).and(result)
}

/// Makes this thread access files with a user's ids.
fn take_ids(user: &Credentials) -> io::Result<()> {
    let groups = user.groups.iter().copied().map(rustix::thread::Gid::from_raw);
    set_thread_groups(&Vec::from_iter(groups))?;
    let uid = Uid::from_raw(user.uid);
    setfsgid(Gid::from_raw(user.gid));
    setfsuid(uid);
    // The call reports no error, only the id that was in force.
    if setfsuid(uid) == uid { Ok(()) } else { Err(Errno::EPERM.into()) }
}

/// Opens a regular file as the process would: within its root, and with its rights.
pub fn open_in(view: &FsView, path: &Path) -> io::Result<File> {
    let root = view.root.as_ref().map(|root| locate(root.as_ref())).transpose()?;
    let open =
        || reopen(&root.as_ref().map_or_else(|| locate(path), |root| locate_in(root, path))?);
    match &view.owner {
        Some(owner) => as_user(owner, open),
        None => open(),
    }
}

pub fn has_our_root(view: &FsView) -> bool {
    let inode = |path: &Path| fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
    view.root.as_ref().is_none_or(|root| inode(root.as_ref()) == inode("/".as_ref()))
}

/// Opens a regular file with the rights that are in force.
pub fn open(path: impl AsRef<Path>) -> io::Result<File> {
    reopen(&locate(path.as_ref())?)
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
