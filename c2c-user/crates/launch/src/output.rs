//! The file that `-o` names. An earlier one stays whole until the new one is.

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
    /// A device or a pipe, such as /dev/stdout, which is written in place.
    stream: Option<File>,
}

impl Output {
    /// Finds out now whether the file can be written, and changes nothing yet.
    pub fn create(path: &Path) -> Result<Self> {
        let check = || {
            if fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
                return Ok(Self {
                    path: path.into(),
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
            Ok(Self { path, stream: None })
        };
        as_caller(check).map_err(|error| cannot_write(path, &error))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn commit(
        &self,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send,
    ) -> Result<()> {
        let fill = |file: &File| {
            let mut buffer = BufWriter::new(file);
            write(&mut buffer)?;
            buffer.flush()
        };
        let replace = || {
            if let Some(stream) = &self.stream {
                return fill(stream);
            }
            let temporary = temporary_beside(&self.path)?;
            fill(temporary.as_file())?;
            if let Ok(earlier) = fs::metadata(&self.path) {
                temporary.as_file().set_permissions(earlier.permissions())?;
            }
            temporary.as_file().sync_all()?;
            temporary.persist(&self.path).map(drop).map_err(|failure| failure.error)
        };
        match as_caller(replace) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(cannot_write(&self.path, &error))
            }
            _ => Ok(()),
        }
    }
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

fn cannot_write(path: &Path, error: &io::Error) -> anyhow::Error {
    let (cause, fix) = match error.kind() {
        io::ErrorKind::NotFound => {
            ("its directory does not exist".into(), "Create it, or give -o another path.")
        }
        io::ErrorKind::StorageFull => {
            (error.to_string(), "Free some space, or give -o another path.")
        }
        _ => (error.to_string(), "Give -o a file that you may write."),
    };
    anyhow!("cannot write {}: {cause}. {fix}", path.display())
}
