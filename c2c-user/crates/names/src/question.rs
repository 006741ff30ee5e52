//! What the child can be asked, and how a question becomes a request that it can answer.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use c2c_model::{
    ArgumentOrigin, Code, DataPlace, DataQuery, Location, MappedFile, ObjectCopy, Pid,
};

use crate::held::{Held, Lease};
use crate::wire::{AccessRequest, Depth, LineRequest, Request, Site};

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Question {
    Code(Code),
    Frame(Code),
    Leads(Vec<Code>),
    Data(DataQuery),
    Objects(Pid, Vec<ObjectCopy>),
    Source(Code, Location),
    Disassembly(Code),
}

/// A file, or else the kernel.
pub type Subject = Option<Arc<MappedFile>>;

/// What a file is read for. Types that kill the child need not cost the source lines.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Topic {
    Code,
    Callers,
    Data,
}

impl Question {
    pub fn topic(&self) -> Topic {
        match self {
            Self::Code(_) | Self::Source(..) | Self::Disassembly(_) => Topic::Code,
            Self::Frame(_) | Self::Leads(_) => Topic::Callers,
            Self::Data(_) | Self::Objects(..) => Topic::Data,
        }
    }

    /// Those that its code is in.
    pub fn subjects(&self) -> impl Iterator<Item = Subject> {
        let code: Vec<_> = match self {
            Self::Code(code) | Self::Frame(code) | Self::Disassembly(code) => vec![code],
            Self::Leads(path) => path.iter().collect(),
            Self::Data(query) => (query.accesses.iter())
                .flat_map(|it| it.code.iter().chain(it.origins.iter().map(|lead| &lead.call)))
                .collect(),
            Self::Objects(..) | Self::Source(..) => Vec::new(),
        };
        code.into_iter().filter_map(|code| match code {
            Code::File { file, .. } => Some(Some(Arc::clone(file))),
            Code::Kernel(_) => Some(None),
            Code::Jit { .. } => None,
        })
    }

    /// A compiler at run time keeps adding code, and replacing it.
    pub fn is_about_jit_code(&self) -> bool {
        matches!(self, Self::Code(Code::Jit { .. }) | Self::Frame(Code::Jit { .. }))
    }
}

/// A request in the making, and what it involves.
pub struct Draft<'a> {
    pub held: &'a mut Held,
    pub depths: &'a HashMap<(Subject, Topic), Depth>,
    pub topic: Topic,
    pub subjects: HashSet<Subject>,
    pub lease: Lease,
}

impl Draft<'_> {
    pub fn request(&mut self, question: &Question) -> Option<Request> {
        Some(match question {
            Question::Code(code) => Request::Code(self.site(code)),
            Question::Frame(code) => Request::Frame(self.site(code)),
            Question::Leads(path) => Request::Leads(path.iter().map(|it| self.site(it)).collect()),
            Question::Data(query) => Request::Data(self.line(query)),
            Question::Source(code, location) => Request::Source(self.site(code), location.clone()),
            Question::Disassembly(code) => Request::Disassembly(self.site(code)),
            Question::Objects(pid, copies) => {
                Request::Objects(self.held.jvm(*pid, &mut self.lease)?, copies.clone())
            }
        })
    }

    fn line(&mut self, query: &DataQuery) -> LineRequest {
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
            leads: (access.origins.iter())
                .map(|lead| ArgumentOrigin { call: self.site(&lead.call), argument: lead.argument })
                .collect(),
        });
        LineRequest { line: query.line, image, accesses: accesses.collect() }
    }

    fn site(&mut self, code: &Code) -> Site {
        match *code {
            Code::File { ref file, offset } => Site::File {
                file: self.held.file(file, &mut self.lease),
                offset,
                depth: self.depth(Some(Arc::clone(file))),
            },
            Code::Jit { pid, address } => {
                Site::Jit { pid, process: self.held.compiler(pid, &mut self.lease), address }
            }
            Code::Kernel(address) => Site::Kernel { address, depth: self.depth(None) },
        }
    }

    fn depth(&mut self, subject: Subject) -> Depth {
        self.subjects.insert(subject.clone());
        self.depths.get(&(subject, self.topic)).copied().unwrap_or_default()
    }
}
