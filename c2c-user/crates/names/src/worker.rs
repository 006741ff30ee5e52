//! The thread that puts questions to the child, and replaces it when it fails.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, mpsc};

use c2c_model::{Code, DataName, DataPlace, DataQuery, MappedFile, Text};
use serde::de::DeserializeOwned;

use super::child::Child;
use super::held::{Held, Lease};
use super::wire::{AccessRequest, Depth, LineRequest, Request, Setup, Site};
use super::{Options, Shared, lock};

/// The child keeps what it has loaded, so it is replaced once it has seen this many files.
const FILES_PER_CHILD: usize = 64;
const MOST_NOTES: usize = 20;
const MOST_FAILED_FILES: usize = 1024;

pub enum Job {
    Code(Code),
    Data(DataQuery),
}

/// A file, or else the kernel.
type Subject = Option<Arc<MappedFile>>;

/// What a file is read for. Types that kill the child need not cost the source lines.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Topic {
    Code,
    Data,
}

pub struct Worker {
    setup: Setup,
    shared: Arc<Shared>,
    child: Option<Child>,
    loaded: HashSet<Subject>,
    depths: HashMap<(Subject, Topic), Depth>,
}

impl Worker {
    pub fn new(options: Options, shared: Arc<Shared>) -> Self {
        let setup = Setup {
            debug_dirs: options.debug_dirs.into_iter().map(Into::into).collect(),
            vmlinux: options.vmlinux.map(Into::into),
            geometry: options.geometry,
            origin: options.origin,
        };
        Self { setup, shared, child: None, loaded: HashSet::new(), depths: HashMap::new() }
    }

    pub fn run(mut self, jobs: mpsc::Receiver<Job>) {
        for job in jobs {
            match &job {
                Job::Code(code) => {
                    let name = self.answer(&job, Topic::Code).unwrap_or_default();
                    lock(&self.shared.answers).code.answer(code, name);
                }
                Job::Data(query) => {
                    let mut name: DataName = self.answer(&job, Topic::Data).unwrap_or_default();
                    name.accessed.resize(query.accesses.len(), None);
                    lock(&self.shared.answers).data.answer(query, name);
                }
            }
            let mut answers = lock(&self.shared.answers);
            answers.outstanding -= 1;
            if answers.outstanding == 0 {
                self.shared.idle.notify_all();
            }
        }
    }

    /// Asks again after a failure, reading less of the files involved.
    fn answer<T: DeserializeOwned>(&mut self, job: &Job, topic: Topic) -> Option<T> {
        for _ in 0..3 {
            let mut held = lock(&self.shared.held);
            let mut draft = Draft {
                held: &mut held,
                depths: &self.depths,
                topic,
                subjects: HashSet::new(),
                lease: Lease::new(),
            };
            let request = draft.request(job);
            let Draft { subjects, lease: _lease, .. } = draft;
            drop(held);
            match self.child(&subjects)?.ask(&request) {
                Ok(reply) => {
                    reply.notes.into_iter().for_each(|note| self.note(note));
                    return Some(reply.name);
                }
                Err(error) => {
                    log::debug!("the naming process failed: {error}");
                    self.child = None;
                    subjects.into_iter().for_each(|subject| self.read_less(subject, topic));
                }
            }
        }
        None
    }

    fn child(&mut self, subjects: &HashSet<Subject>) -> Option<&mut Child> {
        if !self.child.as_mut().is_some_and(Child::is_running)
            || self.loaded.len() > FILES_PER_CHILD
        {
            self.child = None;
            self.loaded.clear();
            match Child::start(&self.setup) {
                Ok(child) => self.child = Some(child),
                Err(error) => self.note(format!("Names are missing: the process that reads them could not start: {error}. Check `ulimit -n` and `ulimit -u`.").into()),
            }
        }
        self.loaded.extend(subjects.iter().cloned());
        self.child.as_mut()
    }

    fn read_less(&mut self, subject: Subject, topic: Topic) {
        let name = subject.as_ref().map_or("the kernel".into(), |file| file.path.to_string_lossy());
        self.note(format!("Reading names from {name} failed: it is damaged, too large, or changed meanwhile. Put a sound copy in a --debug-dir.").into());
        if self.depths.len() >= MOST_FAILED_FILES {
            self.depths.clear();
        }
        let depth = self.depths.entry((subject, topic)).or_default();
        *depth = if *depth == Depth::Everything { Depth::Symbols } else { Depth::Nothing };
    }

    fn note(&self, note: Text) {
        let notes = &mut lock(&self.shared.answers).notes;
        if notes.len() <= MOST_NOTES && !notes.contains(&note) {
            let full = notes.len() == MOST_NOTES;
            notes.push(if full {
                "More files lack names; each line gives its reason.".into()
            } else {
                note
            });
        }
    }
}

/// A request in the making, and what it involves.
struct Draft<'a> {
    held: &'a mut Held,
    depths: &'a HashMap<(Subject, Topic), Depth>,
    topic: Topic,
    subjects: HashSet<Subject>,
    lease: Lease,
}

impl Draft<'_> {
    fn request(&mut self, job: &Job) -> Request {
        let query = match job {
            Job::Code(code) => return Request::Code(self.site(code)),
            Job::Data(query) => query,
        };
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
        });
        Request::Data(LineRequest { line: query.line, image, accesses: accesses.collect() })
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
