//! Runs the thread that puts questions to the child, and replaces the child when it fails.

use std::collections::HashSet;
use std::io;
use std::sync::{Arc, PoisonError, mpsc};
use std::time::{Duration, Instant};

use c2c_model::Text;
use c2c_names_wire::{ChildSetup, Depth, MissingFile, NameAnswer};

use crate::budget::{CpuBudget, Urgency};
use crate::child::Child;
use crate::question::{BinaryKey, Depths, Question, QuestionKind};
use crate::state::ClientState;
use crate::sync::lock;

/// The child keeps what it has loaded, so it is replaced once it has seen this many files.
const FILES_PER_CHILD: usize = 64;
const MAX_NOTES: usize = 20;
const MAX_FAILED_FILES: usize = 1024;
/// Questions about further files count as routine.
const MAX_SEEN_FILES: usize = 256;
const BUDGET_CHECK: Duration = Duration::from_millis(500);

/// The state of the thread that talks to the child.
pub struct Worker {
    setup: ChildSetup,
    shared: Arc<ClientState>,
    child: Option<Child>,
    loaded: HashSet<BinaryKey>,
    depths: Depths,
    /// The binaries that have been asked about in this run, for each kind of question.
    seen: HashSet<(BinaryKey, QuestionKind)>,
    budget: CpuBudget,
}

/// Whether a question is put to the child, given the CPU budget.
enum Admission {
    Ask(Urgency),
    Refuse,
    /// Nobody wants the answer any more.
    Skip,
}

impl Worker {
    pub fn new(setup: ChildSetup, shared: Arc<ClientState>) -> Self {
        let (loaded, depths, seen) = Default::default();
        Self { setup, shared, child: None, loaded, depths, seen, budget: CpuBudget::new() }
    }

    pub fn run(mut self, questions: mpsc::Receiver<Question>) {
        for question in questions {
            let answer = match self.admit(&question) {
                Admission::Ask(urgency) => {
                    self.answer(&question, urgency).or(Some(NameAnswer::Nothing))
                }
                Admission::Refuse => {
                    self.note("Some names are missing, because reading them used up its CPU budget. Profile a narrower target.".into());
                    Some(NameAnswer::Nothing)
                }
                Admission::Skip => None,
            };
            let mut answers = lock(&self.shared.answers);
            answers.settle(question, answer, self.setup.geometry.line);
            if answers.outstanding == 0 {
                self.shared.changed.notify_all();
            }
        }
    }

    /// Waits until the budget allows a question, or someone waits for its answer.
    fn admit(&mut self, question: &Question) -> Admission {
        let has_room = self.seen.len() < MAX_SEEN_FILES;
        let is_new =
            has_room && question.binaries().any(|it| !self.seen.contains(&(it, question.kind())));
        let mut answers = lock(&self.shared.answers);
        loop {
            let urgency =
                if is_new || answers.is_awaited { Urgency::Essential } else { Urgency::Routine };
            if !self.setup.origin.is_live() || self.budget.allows(urgency, Instant::now()) {
                return Admission::Ask(urgency);
            } else if urgency == Urgency::Essential {
                return Admission::Refuse;
            }
            if answers.withdraw_if_unwanted(question) {
                return Admission::Skip;
            }
            let waited = self.shared.changed.wait_timeout(answers, BUDGET_CHECK);
            answers = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    /// Puts a question to the child. After a failure it asks again, reading less of the files
    /// involved.
    fn answer(&mut self, question: &Question, urgency: Urgency) -> Option<NameAnswer> {
        let kind = question.kind();
        if self.seen.len() < MAX_SEEN_FILES {
            self.seen.extend(question.binaries().map(|binary| (binary, kind)));
        }
        for _ in 0..3 {
            // The descriptors stay open until the child has answered.
            let (request, binaries, _descriptors) =
                question.request(&mut lock(&self.shared.open_files), &self.depths)?;
            self.prepare_child(&binaries);
            let child = self.child.as_mut()?;
            let (reply, cpu_time) = (child.ask(&request, &self.setup), child.take_cpu_time());
            self.budget.charge(urgency, cpu_time);
            lock(&self.shared.answers).cpu_time += cpu_time;
            match reply {
                Ok(reply) => {
                    reply.notes.into_iter().for_each(|note| self.note(note));
                    reply.missing.into_iter().for_each(|missing| self.download(missing));
                    return Some(reply.answer);
                }
                Err(error) => {
                    log::debug!("the naming process failed: {error}");
                    self.child = None;
                    binaries.into_iter().for_each(|binary| self.read_less(binary, kind));
                }
            }
        }
        None
    }

    fn download(&self, missing: MissingFile) {
        if let Some(downloads) = &self.shared.downloads {
            let shared = Arc::clone(&self.shared);
            downloads.want(missing, move || lock(&shared.answers).has_new_files = true);
        }
    }

    fn prepare_child(&mut self, binaries: &HashSet<BinaryKey>) {
        if std::mem::take(&mut lock(&self.shared.answers).has_stale_child) {
            self.child = None;
            self.seen.clear();
        }
        if !self.child.as_mut().is_some_and(Child::is_running)
            || self.loaded.len() > FILES_PER_CHILD
        {
            self.child = None;
            self.loaded.clear();
            match Child::start(&self.setup) {
                Ok(child) => {
                    lock(&self.shared.answers).helpers = child.pids().into();
                    self.child = Some(child);
                }
                Err(error) => {
                    let fix = match error.kind() {
                        io::ErrorKind::Unsupported => {
                            "It runs only in a sandbox, so a unit or a container must allow the seccomp system call"
                        }
                        _ => "Check `ulimit -n` and `ulimit -u`",
                    };
                    self.note(format!("Names are missing: the process that reads them could not start: {error}. {fix}.").into());
                }
            }
        }
        self.loaded.extend(binaries.iter().cloned());
    }

    fn read_less(&mut self, binary: BinaryKey, kind: QuestionKind) {
        let name = binary.as_ref().map_or("the kernel".into(), |file| file.path.to_string_lossy());
        self.note(format!("Reading names from {name} failed: it is damaged, too large, or changed meanwhile. Put a sound copy in a --debug-dir.").into());
        if self.depths.len() >= MAX_FAILED_FILES {
            self.depths.clear();
        }
        let depth = self.depths.entry((binary, kind)).or_default();
        *depth = if *depth == Depth::Everything { Depth::Symbols } else { Depth::Nothing };
    }

    fn note(&self, note: Text) {
        let notes = &mut lock(&self.shared.answers).notes;
        if notes.len() <= MAX_NOTES && !notes.contains(&note) {
            let last = || "More files lack names; each line gives its reason.".into();
            notes.push(if notes.len() == MAX_NOTES { last() } else { note });
        }
    }
}
