//! Defines what the child can be asked, and turns a question into a request that it can answer.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;

use c2c_model::{
    ArgumentOrigin, Code, DataPlace, DataQuery, Location, MappedFile, ObjectCopy, Pid,
};
use c2c_names_wire::{AccessRequest, CodeSite, DataRequest, Depth, NameRequest};

use crate::open_files::{Descriptors, OpenFiles};

/// A question in the profiler's own terms. It is the key under which the answer is cached.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Question {
    Code(Code),
    Frame(Code),
    Origins(Vec<Code>),
    Data(DataQuery),
    Objects(Pid, Vec<ObjectCopy>),
    Source(Code, Location),
    Disassembly(Code),
}

/// Identifies a binary: a mapped file, or `None` for the kernel.
pub type BinaryKey = Option<Arc<MappedFile>>;

/// What a file is read for. Failures are counted for each kind, so that types which kill the parser
/// need not cost the source lines too.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum QuestionKind {
    Code,
    Callers,
    Data,
}

/// How much may be read of each binary that has made the parser fail.
pub type Depths = HashMap<(BinaryKey, QuestionKind), Depth>;
type Prepared = (NameRequest, HashSet<BinaryKey>, Descriptors);

impl Question {
    pub fn kind(&self) -> QuestionKind {
        match self {
            Self::Code(_) | Self::Source(..) | Self::Disassembly(_) => QuestionKind::Code,
            Self::Frame(_) | Self::Origins(_) => QuestionKind::Callers,
            Self::Data(_) | Self::Objects(..) => QuestionKind::Data,
        }
    }

    /// Returns the binaries that the question's code is in.
    pub fn binaries(&self) -> impl Iterator<Item = BinaryKey> {
        let code: Vec<_> = match self {
            Self::Code(code) | Self::Frame(code) | Self::Disassembly(code) => vec![code],
            Self::Origins(path) => path.iter().collect(),
            Self::Data(query) => (query.accesses.iter())
                .flat_map(|it| it.code.iter().chain(it.origins.iter().map(|origin| &origin.call)))
                .collect(),
            Self::Objects(..) | Self::Source(..) => Vec::new(),
        };
        code.into_iter().filter_map(|code| match code {
            Code::File { file, .. } => Some(Some(Arc::clone(file))),
            Code::Kernel(_) => Some(None),
            Code::Jit { .. } => None,
        })
    }

    /// Builds the request that the parser answers. It also returns the binaries that are involved,
    /// and the descriptors that the request refers to.
    pub fn request(&self, open_files: &mut OpenFiles, depths: &Depths) -> Option<Prepared> {
        let (kind, (binaries, descriptors)) = (self.kind(), Default::default());
        let mut builder = RequestBuilder { open_files, depths, kind, binaries, descriptors };
        Some((builder.request(self)?, builder.binaries, builder.descriptors))
    }

    /// Returns whether the answer can change, because a JIT compiler keeps adding and replacing
    /// code.
    pub fn is_about_jit_code(&self) -> bool {
        matches!(self, Self::Code(Code::Jit { .. }) | Self::Frame(Code::Jit { .. }))
    }
}

/// Builds one request, and collects the binaries and descriptors that it involves.
struct RequestBuilder<'a> {
    open_files: &'a mut OpenFiles,
    depths: &'a Depths,
    kind: QuestionKind,
    binaries: HashSet<BinaryKey>,
    descriptors: Descriptors,
}

impl RequestBuilder<'_> {
    fn request(&mut self, question: &Question) -> Option<NameRequest> {
        Some(match question {
            Question::Code(code) => NameRequest::Code(self.site(code)),
            Question::Frame(code) => NameRequest::Frame(self.site(code)),
            Question::Origins(path) => {
                NameRequest::Origins(path.iter().map(|it| self.site(it)).collect())
            }
            Question::Data(query) => NameRequest::Data(self.line(query)),
            Question::Source(code, location) => {
                NameRequest::Source(self.site(code), location.clone())
            }
            Question::Disassembly(code) => NameRequest::Disassembly(self.site(code)),
            Question::Objects(pid, copies) => NameRequest::Objects(
                self.open_files.jvm(*pid, &mut self.descriptors)?,
                copies.clone(),
            ),
        })
    }

    fn line(&mut self, query: &DataQuery) -> DataRequest {
        let anchor = match &query.place {
            DataPlace::Private { image: Some(image) } => image.file().map(|file| {
                (Code::File { file: Arc::clone(file), offset: image.offset }, image.start)
            }),
            DataPlace::Kernel => Some((Code::Kernel(query.line), query.line)),
            DataPlace::Private { image: None } | DataPlace::Shared => None,
        };
        let image = anchor.map(|(code, address)| (self.site(&code), address));
        let accesses = query.accesses.iter().map(|access| AccessRequest {
            offset: access.offset,
            size: access.size,
            code: access.code.as_ref().map(|code| self.site(code)),
            origins: access.origins.iter().map(|it| self.origin(it)).collect(),
        });
        DataRequest {
            line: query.line,
            image,
            is_anonymous: query.is_anonymous,
            accesses: accesses.collect(),
        }
    }

    fn origin(&mut self, origin: &ArgumentOrigin) -> ArgumentOrigin<CodeSite> {
        ArgumentOrigin { call: self.site(&origin.call), argument: origin.argument }
    }

    fn site(&mut self, code: &Code) -> CodeSite {
        match *code {
            Code::File { ref file, offset } => CodeSite::File {
                file: self.open_files.file(file, &mut self.descriptors),
                offset,
                depth: self.depth(Some(Arc::clone(file))),
            },
            Code::Jit { pid, address } => {
                let process = self.open_files.compiler(pid, &mut self.descriptors);
                CodeSite::Jit { pid, process, address }
            }
            Code::Kernel(address) => CodeSite::Kernel { address, depth: self.depth(None) },
        }
    }

    fn depth(&mut self, binary: BinaryKey) -> Depth {
        self.binaries.insert(binary.clone());
        self.depths.get(&(binary, self.kind)).copied().unwrap_or_default()
    }
}
