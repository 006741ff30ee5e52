//! The files that a report refers to, and what it keeps so that they can be named later.

use std::sync::Arc;

use c2c_model::{
    Address, Build, BuildId, Code, DataName, DataPlace, DataQuery, FunctionCode, MappedFile,
    NameTable, Text,
};
use c2c_report::{Binary, BinaryOffset, DeferredAccess, DeferredQuery};
use rustc_hash::FxHashMap;

/// A report keeps no more of one binary's machine code than this.
const MAX_CODE_BYTES: usize = 1 << 20;

/// The build id of each file whose code was named.
pub struct BuildIds(FxHashMap<Arc<MappedFile>, Arc<BuildId>>);

impl BuildIds {
    pub fn of(names: &NameTable) -> Self {
        let ids = names.code.iter().filter_map(|(code, name)| {
            let Code::File { file, .. } = code else { return None };
            Some((file, build_id(file, name.build.as_ref())?))
        });
        let by_file = FxHashMap::from_iter(ids).into_iter();
        Self(by_file.map(|(file, id)| (Arc::clone(file), Arc::new(id.clone()))).collect())
    }

    pub fn place(&self, code: &Code) -> Option<BinaryOffset> {
        let Code::File { file, offset } = code else { return None };
        Some(BinaryOffset { build_id: Arc::clone(self.0.get(file)?), offset: Address(*offset) })
    }
}

fn build_id<'a>(file: &'a MappedFile, build: Option<&'a Build>) -> Option<&'a BuildId> {
    build.map(|build| &build.id).or(file.build_id.as_ref())
}

/// The files that the listed lines refer to.
#[derive(Default)]
pub struct Binaries {
    files: FxHashMap<Arc<MappedFile>, Binary>,
    excerpts: Vec<(BuildId, FunctionCode)>,
}

impl Binaries {
    pub fn add(&mut self, file: &Arc<MappedFile>, build: Option<&Build>, unnamed: Option<&Text>) {
        let (build_id, code_shift) =
            (build_id(file, build).cloned().map(Arc::new), build.map(|it| it.shift));
        self.join(
            file,
            Binary { build_id, code_shift, unnamed: unnamed.cloned(), ..Binary::default() },
        );
    }

    /// Returns what to ask of a debug file later, or `None` if no debug file could help.
    pub fn defer(
        &mut self,
        query: &DataQuery,
        name: &DataName,
        ids: &BuildIds,
    ) -> Option<DeferredQuery> {
        name.unnamed.as_ref()?;
        let image = match &query.place {
            DataPlace::Private { image: Some(image) } => image.file().and_then(|file| {
                // A recording's binary may be missing, and then any line may be in its image.
                (name.global || file.build_id.is_some()).then_some(())?;
                self.add(file, name.image.as_ref(), None);
                let build_id = self.files.get(file)?.build_id.clone()?;
                Some((BinaryOffset { build_id, offset: Address(image.offset) }, image.start))
            }),
            _ => None,
        };
        let accesses = query.accesses.iter().map(|access| DeferredAccess {
            offset: access.offset,
            size: access.size,
            instruction: access.code.as_ref().and_then(|code| ids.place(code)),
            origins: (access.origins.iter())
                .filter_map(|it| Some((ids.place(&it.call)?, it.argument)))
                .collect(),
        });
        let accesses: Vec<_> = accesses.collect();
        self.excerpts.extend(name.excerpts.iter().cloned());
        let can_help = image.is_some()
            || accesses.iter().any(|it| it.instruction.is_some() || !it.origins.is_empty());
        can_help.then_some(DeferredQuery { image, accesses })
    }

    pub fn absorb(&mut self, other: Self) {
        other.files.into_iter().for_each(|(file, binary)| self.join(&file, binary));
        self.excerpts.extend(other.excerpts);
    }

    /// Lists the files in order, with each build once for each of its paths.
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

    /// Adds what is known of a file, in such a way that the order makes no difference.
    fn join(&mut self, file: &Arc<MappedFile>, new: Binary) {
        let path = || file.path.as_os_str().as_encoded_bytes().into();
        let known = self.files.entry(Arc::clone(file));
        let known = known.or_insert_with(|| Binary { path: path(), ..Binary::default() });
        known.build_id = known.build_id.take().max(new.build_id);
        known.code_shift = known.code_shift.max(new.code_shift);
        known.unnamed = known.unnamed.take().max(new.unnamed);
    }
}
