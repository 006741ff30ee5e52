//! Writes a file that a flag names. A report holds addresses of the kernel and of other users'
//! processes, so each file is created for its owner alone.

use std::fs::{self, OpenOptions};
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use tempfile::NamedTempFile;

use super::queued::QueuedWriter;
use super::sudo_user::as_sudo_user;

/// This many bytes may wait for a slow disk or a slow reader.
const MAX_QUEUED_BYTES: usize = 64 << 20;

/// A path that the user has asked us to write, and that has been checked.
pub struct Output {
    path: PathBuf,
    flag: &'static str,
    /// The open file, if it is a device or a pipe, such as /dev/stdout, which is written in place.
    stream: Option<QueuedWriter>,
}

/// An earlier file, which is kept under another name until it is known whether its successor is
/// worth having. If we are killed meanwhile, both stay.
pub struct Backup {
    pub path: PathBuf,
    original: PathBuf,
}

impl Output {
    /// Finds out now whether the file can be written, and changes nothing yet.
    pub fn create(path: &Path, flag: &'static str) -> Result<Self> {
        let check = || {
            if fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
                let stream = OpenOptions::new().write(true).open(path)?;
                let stream = Some(QueuedWriter::new(stream, MAX_QUEUED_BYTES));
                return Ok(Self { path: path.into(), flag, stream });
            }
            // A symbolic link stays one.
            let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
            if path.as_os_str().as_encoded_bytes().ends_with(b"/") {
                return Err(io::ErrorKind::IsADirectory.into());
            }
            let mut magic = Vec::new();
            match OpenOptions::new().read(true).write(true).open(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                existing => drop(existing?.take(8).read_to_end(&mut magic)?),
            }
            if magic == b"PERFILE2" {
                return Err(io::Error::other("it is a perf recording, which is never replaced"));
            } else if magic.starts_with(b"\x7fELF") {
                let why = "it is a program or a debug file, and is never replaced";
                return Err(io::Error::other(why));
            }
            temporary_beside(&path)?;
            Ok(Self { path, flag, stream: None })
        };
        as_sudo_user(check).map_err(|error| cannot_write(path, flag, &error))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_stream(&self) -> bool {
        self.stream.is_some()
    }

    /// Returns whether writing the file would overwrite anything.
    pub fn would_replace(&self) -> bool {
        !self.is_stream() && fs::metadata(&self.path).is_ok_and(|earlier| earlier.len() > 0)
    }

    /// Tells the user that the earlier file is still there.
    pub fn say_kept(&self) {
        log::warn!("the run failed with nothing to show, so {} is as it was", self.path.display());
    }

    /// Writes the whole file. An earlier file stays in place until the new one is complete.
    pub fn commit(
        &self,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send,
    ) -> Result<()> {
        let written = match &self.stream {
            Some(stream) => stream.send(write),
            None => as_sudo_user(|| Ok(written_beside(&self.path, write)?.persist(&self.path)?))
                .map(drop),
        };
        match written {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(self.failure(&error)),
            _ => Ok(()),
        }
    }

    /// Writes a file without replacing any, at the first free path of `path(1)`, `path(2)` and so
    /// on.
    pub fn commit_anew(
        path: fn(u32) -> PathBuf,
        flag: &'static str,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send,
    ) -> Result<PathBuf> {
        let create = || {
            let mut temporary = written_beside(&path(1), write)?;
            for path in (1..u32::MAX).map(path) {
                temporary = match temporary.persist_noclobber(&path) {
                    Err(taken) if taken.error.kind() == io::ErrorKind::AlreadyExists => taken.file,
                    result => return result.map(|_| path).map_err(|failure| failure.error),
                };
            }
            Err(io::ErrorKind::AlreadyExists.into())
        };
        as_sudo_user(create).map_err(|error| cannot_write(&path(1), flag, &error))
    }

    /// Opens the file to be written bit by bit. It has its name at once, so an earlier file becomes
    /// a [`Backup`].
    pub fn begin(&self) -> io::Result<(QueuedWriter, Option<Backup>)> {
        if let Some(stream) = &self.stream {
            return Ok((stream.clone(), None));
        }
        as_sudo_user(|| {
            let temporary = temporary_beside(&self.path)?;
            let earlier = self.would_replace().then(|| Backup::new(&self.path)).transpose()?;
            Ok((QueuedWriter::new(temporary.persist(&self.path)?, MAX_QUEUED_BYTES), earlier))
        })
    }

    pub fn failure(&self, error: &io::Error) -> anyhow::Error {
        cannot_write(&self.path, self.flag, error)
    }
}

impl Backup {
    fn new(original: &Path) -> io::Result<Self> {
        let mut prefix = original.file_name().unwrap_or_default().to_owned();
        prefix.push(".");
        let mut builder = tempfile::Builder::new();
        let reserved =
            builder.prefix(&prefix).suffix(".old").tempfile_in(directory_of(original))?;
        fs::rename(original, &reserved)?;
        Ok(Self { path: reserved.keep()?.1, original: original.into() })
    }

    /// Puts the earlier file back, in its successor's place.
    pub fn restore(&self) -> io::Result<()> {
        as_sudo_user(|| fs::rename(&self.path, &self.original))
    }

    pub fn discard(&self) -> io::Result<()> {
        as_sudo_user(|| fs::remove_file(&self.path))
    }
}

fn written_beside(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<NamedTempFile> {
    let temporary = temporary_beside(path)?;
    let mut buffer = BufWriter::new(temporary.as_file());
    write(&mut buffer)?;
    buffer.into_inner()?.sync_all()?;
    Ok(temporary)
}

/// Creates a temporary file in the directory of `path`. Its mode is 0600, whatever the umask.
fn temporary_beside(path: &Path) -> io::Result<NamedTempFile> {
    let created = tempfile::Builder::new().prefix(".c2c-live-").tempfile_in(directory_of(path));
    // The temporary name would only confuse.
    created.map_err(|error| error.kind().into())
}

fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(".".as_ref())
}

fn cannot_write(path: &Path, flag: &str, error: &io::Error) -> anyhow::Error {
    let is_missing = error.kind() == io::ErrorKind::NotFound;
    let cause = if is_missing { "its directory does not exist".into() } else { error.to_string() };
    let fix = match error.kind() {
        io::ErrorKind::NotFound => format!("Create it, or give {flag} another path."),
        io::ErrorKind::StorageFull => format!("Free some space, or give {flag} another path."),
        io::ErrorKind::TimedOut => format!("Give {flag} a file on a local disk."),
        _ => format!("Give {flag} a file that you may write."),
    };
    anyhow!("cannot write {}: {cause}. {fix}", path.display())
}
