//! The thread that puts questions to the child, and replaces it when it fails.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, PoisonError, mpsc};
use std::time::{Duration, Instant};

use c2c_model::{Code, DataName, DataPlace, DataQuery, MappedFile, Text};
use serde::de::DeserializeOwned;

use super::budget::{Budget, Need};
use super::child::Child;
use super::held::{Held, Lease};
use super::wire::{AccessRequest, Depth, LineRequest, Request, Setup, Site};
use super::{Options, Shared, lock};

/// The child keeps what it has loaded, so it is replaced once it has seen this many files.
const FILES_PER_CHILD: usize = 64;
const MOST_NOTES: usize = 20;
const MOST_FAILED_FILES: usize = 1024;
/// Questions about further files count as routine.
const MOST_FAMILIAR_FILES: usize = 256;
const BUDGET_CHECK: Duration = Duration::from_millis(500);

pub enum Job {
    Code(Code),
    Data(DataQuery),
}

impl Job {
    fn topic(&self) -> Topic {
        match self {
            Self::Code(_) => Topic::Code,
            Self::Data(_) => Topic::Data,
        }
    }

    /// Those that its code is in.
    fn subjects(&self) -> impl Iterator<Item = Subject> {
        let code: Vec<_> = match self {
            Self::Code(code) => vec![code],
            Self::Data(query) => query.accesses.iter().filter_map(|it| it.code.as_ref()).collect(),
        };
        code.into_iter().filter_map(|code| match code {
            Code::File { file, .. } => Some(Some(Arc::clone(file))),
            Code::Kernel(_) => Some(None),
            Code::Jit { .. } => None,
        })
    }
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
    /// What has been asked about in this run.
    familiar: HashSet<(Subject, Topic)>,
    budget: Budget,
}

/// What is to become of a question.
enum Turn {
    Ask(Need),
    Refuse,
    /// Nobody wants the answer any more.
    Skip,
}

impl Worker {
    pub fn new(options: Options, shared: Arc<Shared>) -> Self {
        let setup = Setup {
            debug_dirs: options.debug_dirs.into_iter().map(Into::into).collect(),
            vmlinux: options.vmlinux.map(Into::into),
            geometry: options.geometry,
            origin: options.origin,
        };
        let (loaded, depths, familiar) = Default::default();
        Self { setup, shared, child: None, loaded, depths, familiar, budget: Budget::new() }
    }

    pub fn run(mut self, jobs: mpsc::Receiver<Job>) {
        for job in jobs {
            match (self.await_turn(&job), &job) {
                (Turn::Skip, _) => {}
                (turn, Job::Code(code)) => {
                    let name = self.answer(&job, turn).unwrap_or_default();
                    lock(&self.shared.answers).code.answer(code, name);
                }
                (turn, Job::Data(query)) => {
                    let mut name: DataName = self.answer(&job, turn).unwrap_or_default();
                    name.accessed.resize(query.accesses.len(), None);
                    lock(&self.shared.answers).data.answer(query, name);
                }
            }
            let mut answers = lock(&self.shared.answers);
            answers.outstanding -= 1;
            if answers.outstanding == 0 {
                self.shared.changed.notify_all();
            }
        }
    }

    /// Waits until the budget allows a question, or someone waits for its answer.
    fn await_turn(&mut self, job: &Job) -> Turn {
        let has_room = self.familiar.len() < MOST_FAMILIAR_FILES;
        let is_new =
            has_room && job.subjects().any(|it| !self.familiar.contains(&(it, job.topic())));
        let mut answers = lock(&self.shared.answers);
        loop {
            let need = if is_new || answers.is_awaited { Need::Unavoidable } else { Need::Routine };
            if !self.setup.origin.is_live() || self.budget.allows(need, Instant::now()) {
                return Turn::Ask(need);
            } else if need == Need::Unavoidable {
                return Turn::Refuse;
            }
            let is_unwanted = match job {
                Job::Code(code) => answers.code.withdraw_if_unused(code),
                Job::Data(query) => answers.data.withdraw_if_unused(query),
            };
            if is_unwanted {
                return Turn::Skip;
            }
            let waited = self.shared.changed.wait_timeout(answers, BUDGET_CHECK);
            answers = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    /// Asks again after a failure, reading less of the files involved.
    fn answer<T: DeserializeOwned>(&mut self, job: &Job, turn: Turn) -> Option<T> {
        let Turn::Ask(need) = turn else {
            self.note("Some names are missing, because reading them used up its CPU budget. Profile a narrower target.".into());
            return None;
        };
        let topic = job.topic();
        if self.familiar.len() < MOST_FAMILIAR_FILES {
            self.familiar.extend(job.subjects().map(|subject| (subject, topic)));
        }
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
            let child = self.child(&subjects)?;
            let (reply, cpu_time) = (child.ask(&request), child.take_cpu_time());
            self.budget.charge(need, cpu_time);
            lock(&self.shared.answers).cpu_time += cpu_time;
            match reply {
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
