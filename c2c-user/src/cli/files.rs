//! Refuses to write over a file that the same run reads, or writes for another purpose.

use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

/// A file, and what the user would call it, such as its flag.
pub type Named<'a> = (&'static str, &'a Path);

/// The same for every way to write one file's path.
#[derive(PartialEq)]
enum Identity {
    Inode(u64, u64),
    /// Of a file that does not exist yet.
    Path(PathBuf),
}

pub fn standard_output() -> Named<'static> {
    ("standard output", Path::new("/dev/stdout"))
}

/// Any word of a command may name a file that it reads.
pub fn of_command(words: &[OsString]) -> Vec<Named<'_>> {
    words.iter().map(|word| ("a word of the command", Path::new(word))).collect()
}

/// Standard input counts among the inputs.
pub fn keep_apart(outputs: &[Named], inputs: &[Named]) -> Result<()> {
    let inputs = inputs.iter().copied().chain([("standard input", Path::new("/dev/stdin"))]);
    let existing = inputs.filter_map(|(name, path)| Some((name, inode(fs::metadata(path).ok()?)?)));
    let mut taken = Vec::from_iter(existing);
    for &(output, path) in outputs {
        let Some(own) = identity(path) else { continue };
        if let Some((other, _)) = taken.iter().find(|(_, it)| *it == own) {
            bail!(
                "{output} is the same file as {other}, which would be lost. Give it a file of its own"
            );
        }
        taken.push((output, own));
    }
    Ok(())
}

fn identity(path: &Path) -> Option<Identity> {
    fs::metadata(path).map(inode).unwrap_or_else(|_| {
        let absolute = std::path::absolute(path).ok()?;
        Some(Identity::Path(absolute.parent()?.canonicalize().ok()?.join(absolute.file_name()?)))
    })
}

/// `None` for a terminal, a pipe or a device, where nothing is kept that could be lost.
fn inode(file: Metadata) -> Option<Identity> {
    file.is_file().then(|| Identity::Inode(file.dev(), file.ino()))
}
