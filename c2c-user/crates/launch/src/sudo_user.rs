//! Finds the user who called sudo, and acts with that user's rights.

use std::ffi::CString;
use std::io;

use nix::unistd::{Gid, Uid, User, geteuid, getgrouplist};

/// The user on whose behalf we run as root.
#[derive(Clone, Debug)]
pub struct SudoUser {
    uid: Uid,
    gid: Gid,
    groups: Vec<libc::gid_t>,
    /// The user's entry in the user database, if it has one.
    pub account: Option<User>,
}

impl SudoUser {
    /// Returns the user, or `None` unless we are root on behalf of someone else.
    pub fn find() -> Option<Self> {
        let id = |name| std::env::var(name).ok()?.parse().ok();
        let uid = Uid::from_raw(id("SUDO_UID")?);
        if !geteuid().is_root() || uid.is_root() {
            return None;
        }
        let account = User::from_uid(uid).ok().flatten();
        let gid = id("SUDO_GID").map(Gid::from_raw).or(account.as_ref().map(|user| user.gid))?;
        let name = account.as_ref().and_then(|user| CString::new(user.name.as_str()).ok());
        let groups = name.and_then(|name| getgrouplist(&name, gid).ok()).unwrap_or(vec![gid]);
        Some(Self { uid, gid, groups: groups.into_iter().map(Gid::as_raw).collect(), account })
    }

    /// Returns the ids of the user, of the main group, and of all the user's groups.
    pub fn ids(self) -> (libc::uid_t, libc::gid_t, Vec<libc::gid_t>) {
        (self.uid.as_raw(), self.gid.as_raw(), self.groups)
    }

    /// Takes on the user's ids for good, in this thread alone: libc's wrappers would change every
    /// thread. It does not allocate, so it may run between fork and exec.
    pub fn become_in_this_thread(&self) -> io::Result<()> {
        let (uid, gid) = (self.uid.as_raw(), self.gid.as_raw());
        // SAFETY: the calls take integers, and a list with its true length.
        let changed = unsafe {
            libc::syscall(libc::SYS_setgroups, self.groups.len(), self.groups.as_ptr()) == 0
                && libc::syscall(libc::SYS_setresgid, gid, gid, gid) == 0
                && libc::syscall(libc::SYS_setresuid, uid, uid, uid) == 0
        };
        if changed { Ok(()) } else { Err(io::Error::last_os_error()) }
    }
}

/// Limits name lookups to the services that are built into glibc. A static binary crashes if it
/// loads the name service modules of another glibc.
#[cfg(target_feature = "crt-static")]
pub fn use_local_accounts_only() {
    unsafe extern "C" {
        fn __nss_configure_lookup(database: *const libc::c_char, how: *const libc::c_char) -> i32;
    }
    for database in [c"passwd", c"group", c"initgroups"] {
        // SAFETY: both are C strings, and no lookup has been made yet.
        unsafe { __nss_configure_lookup(database.as_ptr(), c"files".as_ptr()) };
    }
    // SAFETY: as above. Both of these services are part of glibc itself.
    unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
}

/// Does `work` with the rights of the user who called sudo, so that what it creates is theirs.
pub fn as_sudo_user<T: Send>(work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    let Some(sudo_user) = SudoUser::find() else { return work() };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, || {
            sudo_user.become_in_this_thread()?;
            work()
        })?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
