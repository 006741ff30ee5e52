//! Source files. Debug information can give any path, so only what is named like source is read,
//! and with the rights of the user who started us.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use c2c_model::{CONTEXT_LINES, Language, Location, Record, SourceText, Text};
use rustc_hash::FxHashMap;

use super::{declaration, rights};
use crate::wire::Owner;

const EXTENSIONS: &str = "c h cc cpp cxx c++ hh hpp hxx h++ tcc inl ipp inc cu cuh rs go java kt \
    scala f for f77 f90 f95 f03 f08 s asm zig d swift m mm";
const MOST_BYTES: u64 = 16 << 20;
const LONGEST_LINE: usize = 200;
/// That are searched for one declaration.
const MOST_FILES: usize = 1000;

/// A file, with the lines of a record and of its members.
type Declared = (PathBuf, Vec<u32>);

pub struct Sources {
    reader: Option<Owner>,
    /// By a record's name, and the files that use it.
    declarations: FxHashMap<(Text, BTreeSet<PathBuf>), Option<Declared>>,
}

/// `None` for line 0, which is a compiler's way to say that it does not know.
pub fn located(path: &Path, line: u32) -> Option<Location> {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if plain.file_name().is_some() => _ = plain.pop(),
            other => plain.push(other),
        }
    }
    (line > 0).then(|| Location { path: plain.as_os_str().as_encoded_bytes().into(), line })
}

impl Sources {
    pub fn new(reader: Option<Owner>) -> Self {
        Self { reader, declarations: FxHashMap::default() }
    }

    pub fn around(&self, location: &Location) -> Option<SourceText> {
        // A relative path is from the current directory, and Java's from its root of sources.
        let paths = ["", "src/main/java"].map(|root| Path::new(root).join(&*location.path));
        let (text, modified) = paths.iter().find_map(|path| self.read(path).ok())?;
        let index = (location.line as usize).checked_sub(1)?;
        text.lines().nth(index)?;
        let first = index.saturating_sub(CONTEXT_LINES as usize);
        let lines = text.lines().take(index + CONTEXT_LINES as usize + 1).skip(first).map(|line| {
            let line: String = line.trim_end().chars().take(LONGEST_LINE).collect();
            line.replace('\t', "    ").into()
        });
        Some(SourceText { first_line: first as u32 + 1, lines: lines.collect(), modified })
    }

    /// Where the compiler does not say, looks in the files that use a record, and then in the rest
    /// of their crate or package.
    pub fn find_declaration(&mut self, record: &mut Record, users: &BTreeSet<PathBuf>) {
        if !matches!(record.language, Language::Rust | Language::Go) || record.location.is_some() {
            return;
        }
        let key = (record.name.clone(), users.clone());
        let found = self.declarations.get(&key).cloned().unwrap_or_else(|| {
            let found = self.only_declaration(record, users);
            found.or_else(|| self.only_declaration(record, &self.neighbours(users)))
        });
        if let Some((path, lines)) = &found {
            let members = record.members.iter_mut().map(|it| &mut it.declaration.location);
            let locations = [&mut record.location].into_iter().chain(members);
            locations.zip(lines).for_each(|(location, line)| *location = located(path, *line));
        }
        self.declarations.insert(key, found);
    }

    fn only_declaration(&self, of: &Record, files: &BTreeSet<PathBuf>) -> Option<Declared> {
        let mut found = files.iter().flat_map(|path| {
            let (text, _) = self.read(path).unwrap_or((String::new(), SystemTime::UNIX_EPOCH));
            declaration::all(&text, of).into_iter().map(|lines| (path.clone(), lines))
        });
        found.next().filter(|_| found.next().is_none())
    }

    fn neighbours(&self, files: &BTreeSet<PathBuf>) -> BTreeSet<PathBuf> {
        let root = |file: &PathBuf| {
            let of_crate = file.ancestors().find(|it| it.ends_with("src"));
            let of_crate = of_crate.filter(|_| file.extension().is_some_and(|it| it == "rs"));
            Some((of_crate.or(file.parent())?.to_owned(), of_crate.is_some()))
        };
        let mut directories = Vec::from_iter(BTreeSet::from_iter(files.iter().filter_map(root)));
        let (mut found, mut room) = (BTreeSet::new(), MOST_FILES);
        while let Some((directory, is_tree)) = directories.pop() {
            let entries = self.acting(|| directory.read_dir()).into_iter().flatten().flatten();
            for entry in entries.take(room) {
                room -= 1;
                match entry.file_type().is_ok_and(|it| it.is_dir()) {
                    true => directories.extend(is_tree.then(|| (entry.path(), true))),
                    false => _ = found.insert(entry.path()),
                }
            }
        }
        found
    }

    fn read(&self, path: &Path) -> io::Result<(String, SystemTime)> {
        let refusal = || io::Error::other("not a source file");
        is_source(path).then_some(()).ok_or_else(refusal)?;
        let file = self.acting(|| rights::open(path))?;
        // A link can have any name.
        is_source(&rights::path_of(&file).read_link()?).then_some(()).ok_or_else(refusal)?;
        let (modified, mut bytes) = (file.metadata()?.modified()?, Vec::new());
        file.take(MOST_BYTES).read_to_end(&mut bytes)?;
        Ok((String::from_utf8_lossy(&bytes).into_owned(), modified))
    }

    fn acting<T>(&self, action: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        match &self.reader {
            Some(reader) => reader.acting(action),
            None => action(),
        }
    }
}

fn is_source(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    EXTENSIONS.split(' ').any(|known| extension.eq_ignore_ascii_case(known))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn only_source_is_read_whatever_a_link_is_called() {
        let directory = tempfile::tempdir().unwrap();
        let path = |name| directory.path().join(name);
        fs::write(path("main.c"), b"one\r\n\ttwo\x1b\r\nthr\xe9e\r\nfour\r\nfive\r\n").unwrap();
        fs::write(path("shadow"), "secret\n").unwrap();
        std::os::unix::fs::symlink(path("shadow"), path("link.c")).unwrap();
        nix::unistd::mkfifo(&path("pipe.c"), nix::sys::stat::Mode::S_IRWXU).unwrap();
        let around = |name, line| Sources::new(None).around(&located(&path(name), line).unwrap());
        let text = around("absent/../main.c", 2).unwrap();
        assert_eq!(text.first_line, 1);
        assert_eq!(text.lines, ["one", "    two\x1b", "thr\u{fffd}e", "four"].map(Text::from));
        for (name, line) in [("main.c", 6), ("shadow", 1), ("link.c", 1), ("pipe.c", 1)] {
            assert_eq!(around(name, line), None, "{name}");
        }
    }
}
