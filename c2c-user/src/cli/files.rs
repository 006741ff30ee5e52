//! Refuses to write over a file that the same run reads, or writes for another purpose.

use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

/// A file, and what the user would call it, such as its flag.
pub type NamedFile<'a> = (&'static str, &'a Path);

/// What identifies a file, however its path is written.
#[derive(PartialEq)]
enum FileKey {
    Inode(u64, u64),
    /// The file does not exist yet.
    Path(PathBuf),
}

pub fn standard_output() -> NamedFile<'static> {
    ("standard output", Path::new("/dev/stdout"))
}

/// Returns the files that a command may read, since any of its words may name one.
pub fn of_command(words: &[OsString]) -> Vec<NamedFile<'_>> {
    words.iter().map(|word| ("a word of the command", Path::new(word))).collect()
}

/// Fails if an output is the same file as another output, an input, or standard input.
pub fn keep_apart(outputs: &[NamedFile], inputs: &[NamedFile]) -> Result<()> {
    let inputs = inputs.iter().copied().chain([("standard input", Path::new("/dev/stdin"))]);
    let existing = inputs.filter_map(|(name, path)| Some((name, inode(fs::metadata(path).ok()?)?)));
    let mut taken = Vec::from_iter(existing);
    for &(output, path) in outputs {
        let Some(own) = key_of(path) else { continue };
        if let Some((other, _)) = taken.iter().find(|(_, it)| *it == own) {
            bail!(
                "{output} is the same file as {other}, which would be lost. Give it a file of its own"
            );
        }
        taken.push((output, own));
    }
    Ok(())
}

fn key_of(path: &Path) -> Option<FileKey> {
    fs::metadata(path).map(inode).unwrap_or_else(|_| {
        let absolute = std::path::absolute(path).ok()?;
        Some(FileKey::Path(absolute.parent()?.canonicalize().ok()?.join(absolute.file_name()?)))
    })
}

/// Returns `None` for a terminal, a pipe or a device, where nothing is kept that could be lost.
fn inode(file: Metadata) -> Option<FileKey> {
    file.is_file().then(|| FileKey::Inode(file.dev(), file.ino()))
}
