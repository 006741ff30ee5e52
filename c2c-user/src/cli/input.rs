//! Finds the file that `report` reads, and tells which kind it is.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Read};
use std::os::fd::{AsFd, AsRawFd};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use c2c_model::{JOURNAL_MAGIC, Text};
use c2c_perf_data as perf_data;

use crate::save_key::{DEFAULT_SNAPSHOT, is_saved};

const DEFAULT_RECORDING: &str = "perf.data";

/// The file that `report` reads, by its kind.
pub enum Input {
    Snapshot(Vec<u8>),
    Journal(Box<dyn Read>),
    Recording(Recording),
}

/// A perf.data recording that can be opened by its path.
pub struct Recording {
    pub path: PathBuf,
    /// A pipe's contents, since a recording is read more than once.
    _spool: Option<File>,
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        let in_place = || Self::Recording(Recording { path: path.into(), _spool: None });
        if path.is_dir() {
            return Ok(in_place());
        }
        let is_stdin = path == "-";
        let mut source = match is_stdin {
            true => File::from(io::stdin().as_fd().try_clone_to_owned()?),
            false => File::open(path).map_err(explain)?,
        };
        ensure!(!source.is_terminal(), "it is a terminal. Pipe a recording in, or give -i a file");
        let mut start = Vec::new();
        (&mut source).take(4096).read_to_end(&mut start)?;
        if c2c_snapshot::starts_like_one(&start) {
            return Ok(Self::Snapshot(c2c_snapshot::read_rest(start, source)?));
        }
        if start.starts_with(JOURNAL_MAGIC) {
            return Ok(Self::Journal(Box::new(io::Cursor::new(start).chain(source))));
        }
        perf_data::check_magic(&start)?;
        if !is_stdin && source.metadata()?.is_file() {
            return Ok(in_place());
        }
        let spool = tempfile::tempfile().and_then(|mut spool| {
            io::copy(&mut start.as_slice().chain(source), &mut spool).map(|_| spool)
        });
        let spool = spool.context("cannot keep it in a temporary file; TMPDIR says where")?;
        let path = format!("/proc/self/fd/{}", spool.as_raw_fd()).into();
        Ok(Self::Recording(Recording { path, _spool: Some(spool) }))
    }
}

/// Returns what to call an input in messages.
pub fn name(path: &Path) -> Text {
    if path == "-" { "standard input".into() } else { path.as_os_str().as_encoded_bytes().into() }
}

/// Returns the newest of the snapshots and recordings here that have default names.
pub fn newest() -> Result<PathBuf> {
    let modified = |name: String| Some((fs::metadata(&name).ok()?.modified().ok()?, name));
    let entries = fs::read_dir(".").into_iter().flatten();
    let names = entries.filter_map(|it| it.ok()?.file_name().into_string().ok());
    let found: Vec<_> =
        names.filter(|it| is_saved(it) || it == DEFAULT_RECORDING).filter_map(modified).collect();
    let Some((_, name)) = found.iter().max() else {
        bail!(
            "there is no {DEFAULT_SNAPSHOT} or {DEFAULT_RECORDING} here. Name a file with -i, or \
             make one with `c2c-live record`"
        )
    };
    let mut names = Vec::from_iter(found.iter().map(|(_, name)| name));
    names.sort();
    let choice = match &names[..] {
        [] | [_] => String::new(),
        [one, other] => format!(", the newer of {one} and {other}"),
        all => format!(", the newest of {} snapshots and recordings here", all.len()),
    };
    log::warn!("reading {name}{choice}");
    Ok(name.into())
}

fn explain(error: io::Error) -> anyhow::Error {
    let fix = match error.kind() {
        io::ErrorKind::PermissionDenied => "perf records for root alone: use chown, or sudo",
        _ => "Check the path given to -i",
    };
    anyhow::anyhow!("{error}. {fix}")
}
