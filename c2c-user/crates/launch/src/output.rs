//! A file that a flag names for writing.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use tempfile::NamedTempFile;

use super::caller::as_caller;

#[derive(Debug)]
pub struct Output {
    path: PathBuf,
    flag: &'static str,
    /// A device or a pipe, such as /dev/stdout, which is written in place.
    stream: Option<File>,
}

impl Output {
    /// Finds out now whether the file can be written, and changes nothing yet.
    pub fn create(path: &Path, flag: &'static str) -> Result<Self> {
        let check = || {
            if fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
                return Ok(Self {
                    path: path.into(),
                    flag,
                    stream: Some(OpenOptions::new().write(true).open(path)?),
                });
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
            }
            temporary_beside(&path)?;
            Ok(Self { path, flag, stream: None })
        };
        as_caller(check).map_err(|error| cannot_write(path, flag, &error))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// An earlier file stays whole until the new one is.
    pub fn commit(
        &self,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send,
    ) -> Result<()> {
        let replace = || {
            if let Some(stream) = &self.stream {
                return fill(stream, write);
            }
            self.put_in_place(written_beside(&self.path, write)?).map(drop)
        };
        match as_caller(replace) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(self.failure(&error)),
            _ => Ok(()),
        }
    }

    /// Writes a file that takes no other's place, at the first free path of a series from 1.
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
        as_caller(create).map_err(|error| cannot_write(&path(1), flag, &error))
    }

    /// For what is written bit by bit. It takes an earlier file's place at once.
    pub fn begin(&self) -> io::Result<File> {
        match &self.stream {
            Some(stream) => stream.try_clone(),
            None => as_caller(|| self.put_in_place(temporary_beside(&self.path)?)),
        }
    }

    pub fn failure(&self, error: &io::Error) -> anyhow::Error {
        cannot_write(&self.path, self.flag, error)
    }

    fn put_in_place(&self, temporary: NamedTempFile) -> io::Result<File> {
        if let Ok(earlier) = fs::metadata(&self.path) {
            temporary.as_file().set_permissions(earlier.permissions())?;
        }
        temporary.persist(&self.path).map_err(|failure| failure.error)
    }
}

fn fill(file: &File, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut buffer = BufWriter::new(file);
    write(&mut buffer)?;
    buffer.flush()
}

fn written_beside(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<NamedTempFile> {
    let temporary = temporary_beside(path)?;
    fill(temporary.as_file(), write)?;
    temporary.as_file().sync_all()?;
    Ok(temporary)
}

fn temporary_beside(path: &Path) -> io::Result<NamedTempFile> {
    let directory = path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(".".as_ref());
    let mut builder = tempfile::Builder::new();
    let created = builder
        .prefix(".c2c-live-")
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(directory);
    // The temporary name would only confuse.
    created.map_err(|error| error.kind().into())
}

fn cannot_write(path: &Path, flag: &str, error: &io::Error) -> anyhow::Error {
    let (cause, fix) = match error.kind() {
        io::ErrorKind::NotFound => (
            "its directory does not exist".into(),
            format!("Create it, or give {flag} another path."),
        ),
        io::ErrorKind::StorageFull => {
            (error.to_string(), format!("Free some space, or give {flag} another path."))
        }
        _ => (error.to_string(), format!("Give {flag} a file that you may write.")),
    };
    anyhow!("cannot write {}: {cause}. {fix}", path.display())
}
