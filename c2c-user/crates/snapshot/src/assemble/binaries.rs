//! The files that a snapshot refers to, and what it keeps so that they can be named later.

use std::sync::Arc;

use c2c_model::{
    Address, Build, BuildId, Code, DataName, DataPlace, DataQuery, FunctionCode, MappedFile, Text,
};
use rustc_hash::FxHashMap;

use crate::{Binary, Clue, Clues, Place};

/// Of all the excerpts of one binary.
const MAX_CODE_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Binaries {
    files: FxHashMap<Arc<MappedFile>, Binary>,
    excerpts: Vec<(BuildId, FunctionCode)>,
}

impl Binaries {
    pub fn add(&mut self, file: Arc<MappedFile>, build: Option<&Build>, unnamed: Option<&Text>) {
        let id = build.map(|build| &build.id).or(file.build_id.as_ref());
        let binary = Binary {
            path: file.path.as_os_str().as_encoded_bytes().into(),
            build_id: id.cloned().map(Arc::new),
            code_shift: build.map(|build| build.shift),
            unnamed: unnamed.cloned(),
            excerpts: Vec::new(),
        };
        self.join(file, binary);
    }

    /// Its file must have been added.
    pub fn place(&self, code: &Code) -> Option<Place> {
        let Code::File { file, offset } = code else { return None };
        Some(Place { build_id: self.files.get(file)?.build_id.clone()?, offset: Address(*offset) })
    }

    /// `None` if no debug file could help.
    pub fn clues(&mut self, query: &DataQuery, name: &DataName) -> Option<Clues> {
        name.unnamed.as_ref()?;
        let image = match &query.place {
            DataPlace::Private { image: Some(image) } => image.file().and_then(|file| {
                // A recording's binary may be missing, and then any line may be in its image.
                (name.global || file.build_id.is_some()).then_some(())?;
                self.add(Arc::clone(file), name.image.as_ref(), None);
                let start = Code::File { file: Arc::clone(file), offset: image.offset };
                Some((self.place(&start)?, image.start))
            }),
            _ => None,
        };
        let accesses = query.accesses.iter().map(|access| Clue {
            offset: access.offset,
            size: access.size,
            instruction: access.code.as_ref().and_then(|code| self.place(code)),
            leads: access
                .origins
                .iter()
                .filter_map(|it| Some((self.place(&it.call)?, it.argument)))
                .collect(),
        });
        let accesses: Vec<_> = accesses.collect();
        self.excerpts.extend(name.excerpts.iter().cloned());
        let can_help = image.is_some()
            || accesses.iter().any(|it| it.instruction.is_some() || !it.leads.is_empty());
        can_help.then_some(Clues { image, accesses })
    }

    pub fn absorb(&mut self, other: Self) {
        other.files.into_iter().for_each(|(file, binary)| self.join(file, binary));
        self.excerpts.extend(other.excerpts);
    }

    /// In order, and each build once for each of its paths.
    pub fn list(mut self) -> Vec<Binary> {
        let mut binaries = Vec::from_iter(self.files.into_values());
        binaries.sort_by(|a, b| {
            (&a.path, &a.build_id, &b.unnamed).cmp(&(&b.path, &b.build_id, &a.unnamed))
        });
        binaries.dedup_by(|a, b| (&a.path, &a.build_id) == (&b.path, &b.build_id));
        self.excerpts.sort();
        self.excerpts.dedup();
        for binary in &mut binaries {
            let own =
                self.excerpts.extract_if(.., |(id, _)| binary.build_id.as_deref() == Some(id));
            let mut room = MAX_CODE_BYTES;
            let fits = |it: &FunctionCode| {
                room.checked_sub(it.code.len()).map(|left| room = left).is_some()
            };
            binary.excerpts = own.map(|(_, excerpt)| excerpt).filter(fits).collect();
        }
        binaries
    }

    /// In any order, the result is the same.
    fn join(&mut self, file: Arc<MappedFile>, new: Binary) {
        let known = self
            .files
            .entry(file)
            .or_insert_with(|| Binary { path: new.path, ..Binary::default() });
        known.build_id = known.build_id.take().max(new.build_id);
        known.code_shift = known.code_shift.max(new.code_shift);
        known.unnamed = known.unnamed.take().max(new.unnamed);
    }
}
