//! Reads source files, for the lines around an access and for the declarations of Rust's and Go's
//! structs.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use c2c_dwarf::located;
use c2c_model::{CONTEXT_LINES, Language, Location, Record, SourceText, Text};
use c2c_names_wire::{FileAccess, FileRequest, FsView};
use rustc_hash::FxHashMap;

use crate::declaration::find_structs;

const MAX_BYTES: u64 = 16 << 20;
const MAX_LINE_CHARS: usize = 200;
/// No more files than this are searched for one declaration.
const MAX_FILES: usize = 1000;

/// Source files, each with the process on whose behalf it is read.
pub type SourceFiles = BTreeSet<(PathBuf, FsView)>;
/// A file, with the lines of a record and of its members.
type Declared = (PathBuf, Vec<u32>);

/// Reads source text, and remembers where it has found each struct's declaration.
pub struct SourceReader {
    files: FileAccess,
    /// The declarations are keyed by a record's name and the files that use it.
    declarations: FxHashMap<(Text, SourceFiles), Option<Declared>>,
}

impl SourceReader {
    pub fn new(files: FileAccess) -> Self {
        Self { files, declarations: FxHashMap::default() }
    }

    pub fn around(&self, view: &FsView, location: &Location) -> Option<SourceText> {
        // A relative path starts at the current directory, and Java's at the root of its sources.
        let paths = ["", "src/main/java"].map(|root| Path::new(root).join(&*location.path));
        let (text, modified) = paths.iter().find_map(|path| self.read(view, path).ok())?;
        let index = (location.line as usize).checked_sub(1)?;
        text.lines().nth(index)?;
        let first = index.saturating_sub(CONTEXT_LINES as usize);
        let lines = text.lines().take(index + CONTEXT_LINES as usize + 1).skip(first).map(|line| {
            let line: String = line.trim_end().chars().take(MAX_LINE_CHARS).collect();
            line.replace('\t', "    ").into()
        });
        Some(SourceText { first_line: first as u32 + 1, lines: lines.collect(), modified })
    }

    /// Fills in where a record and its members are declared, if the compiler did not say. It looks
    /// in the files that use the record, and then in the rest of their crate or package.
    pub fn find_declaration(&mut self, record: &mut Record, users: &SourceFiles) {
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

    fn only_declaration(&self, of: &Record, files: &SourceFiles) -> Option<Declared> {
        let found = files.iter().flat_map(|(path, view)| {
            let text = self.read(view, path).map(|(text, _)| text).unwrap_or_default();
            find_structs(&text, of).into_iter().map(|lines| (path.clone(), lines))
        });
        // Two processes may have led to the same file.
        let mut found = BTreeSet::from_iter(found);
        found.pop_first().filter(|_| found.is_empty())
    }

    fn neighbours(&self, files: &SourceFiles) -> SourceFiles {
        let roots = files.iter().filter_map(|(file, view)| {
            let of_crate = file.ancestors().find(|it| it.ends_with("src"));
            let of_crate = of_crate.filter(|_| file.extension().is_some_and(|it| it == "rs"));
            Some((of_crate.or(file.parent())?, of_crate.is_some(), view))
        });
        let below = BTreeSet::from_iter(roots).into_iter().flat_map(|(root, is_tree, view)| {
            let request =
                FileRequest::ListSources { view: view.clone(), directory: root.into(), is_tree };
            self.files.list(request).map(move |path| (root.join(path), view.clone()))
        });
        below.take(MAX_FILES).collect()
    }

    fn read(&self, view: &FsView, path: &Path) -> io::Result<(String, SystemTime)> {
        let file = self.files.open(FileRequest::Source(view.clone(), path.into()))?;
        let (modified, mut bytes) = (file.metadata()?.modified()?, Vec::new());
        file.take(MAX_BYTES).read_to_end(&mut bytes)?;
        Ok((String::from_utf8_lossy(&bytes).into_owned(), modified))
    }
}
