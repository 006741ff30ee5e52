//! The thread that puts questions to the child, and replaces it when it fails.

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::{Arc, PoisonError, mpsc};
use std::time::{Duration, Instant};

use c2c_model::Text;

use super::budget::{Budget, Need};
use super::child::Child;
use super::held::Lease;
use super::question::{Draft, Question, Subject, Topic};
use super::wire::{Answer, Depth, Setup, Wanted};
use super::{Shared, lock};

/// The child keeps what it has loaded, so it is replaced once it has seen this many files.
const FILES_PER_CHILD: usize = 64;
const MAX_NOTES: usize = 20;
const MAX_FAILED_FILES: usize = 1024;
/// Questions about further files count as routine.
const MAX_FAMILIAR_FILES: usize = 256;
const BUDGET_CHECK: Duration = Duration::from_millis(500);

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
    pub fn new(setup: Setup, shared: Arc<Shared>) -> Self {
        let (loaded, depths, familiar) = Default::default();
        Self { setup, shared, child: None, loaded, depths, familiar, budget: Budget::new() }
    }

    pub fn run(mut self, questions: mpsc::Receiver<Question>) {
        for question in questions {
            let answer = match self.await_turn(&question) {
                Turn::Skip => None,
                turn => Some(self.answer(&question, turn).unwrap_or(Answer::Nothing)),
            };
            let mut answers = lock(&self.shared.answers);
            answers.settle(question, answer, self.setup.geometry.line);
            if answers.outstanding == 0 {
                self.shared.changed.notify_all();
            }
        }
    }

    /// Waits until the budget allows a question, or someone waits for its answer.
    fn await_turn(&mut self, question: &Question) -> Turn {
        let has_room = self.familiar.len() < MAX_FAMILIAR_FILES;
        let is_new = has_room
            && question.subjects().any(|it| !self.familiar.contains(&(it, question.topic())));
        let mut answers = lock(&self.shared.answers);
        loop {
            let need = if is_new || answers.is_awaited { Need::Unavoidable } else { Need::Routine };
            if !self.setup.origin.is_live() || self.budget.allows(need, Instant::now()) {
                return Turn::Ask(need);
            } else if need == Need::Unavoidable {
                return Turn::Refuse;
            }
            if answers.withdraw_if_unwanted(question) {
                return Turn::Skip;
            }
            let waited = self.shared.changed.wait_timeout(answers, BUDGET_CHECK);
            answers = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    /// Asks again after a failure, reading less of the files involved.
    fn answer(&mut self, question: &Question, turn: Turn) -> Option<Answer> {
        let Turn::Ask(need) = turn else {
            self.note("Some names are missing, because reading them used up its CPU budget. Profile a narrower target.".into());
            return None;
        };
        let topic = question.topic();
        if self.familiar.len() < MAX_FAMILIAR_FILES {
            self.familiar.extend(question.subjects().map(|subject| (subject, topic)));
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
            let request = draft.request(question)?;
            let Draft { subjects, lease: _lease, .. } = draft;
            drop(held);
            self.prepare_child(&subjects);
            let child = self.child.as_mut()?;
            let (reply, cpu_time) = (child.ask(&request, &self.setup), child.take_cpu_time());
            self.budget.charge(need, cpu_time);
            lock(&self.shared.answers).cpu_time += cpu_time;
            match reply {
                Ok(reply) => {
                    reply.notes.into_iter().for_each(|note| self.note(note));
                    reply.wanted.into_iter().for_each(|wanted| self.download(wanted));
                    return Some(reply.answer);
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

    fn download(&self, wanted: Wanted) {
        if let Some(downloads) = &self.shared.downloads {
            let shared = Arc::clone(&self.shared);
            downloads.want(wanted, move || lock(&shared.answers).has_new_files = true);
        }
    }

    fn prepare_child(&mut self, subjects: &HashSet<Subject>) {
        if std::mem::take(&mut lock(&self.shared.answers).has_stale_child) {
            self.child = None;
            self.familiar.clear();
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
        self.loaded.extend(subjects.iter().cloned());
    }

    fn read_less(&mut self, subject: Subject, topic: Topic) {
        let name = subject.as_ref().map_or("the kernel".into(), |file| file.path.to_string_lossy());
        self.note(format!("Reading names from {name} failed: it is damaged, too large, or changed meanwhile. Put a sound copy in a --debug-dir.").into());
        if self.depths.len() >= MAX_FAILED_FILES {
            self.depths.clear();
        }
        let depth = self.depths.entry((subject, topic)).or_default();
        *depth = if *depth == Depth::Everything { Depth::Symbols } else { Depth::Nothing };
    }

    fn note(&self, note: Text) {
        let notes = &mut lock(&self.shared.answers).notes;
        if notes.len() <= MAX_NOTES && !notes.contains(&note) {
            let full = notes.len() == MAX_NOTES;
            notes.push(if full {
                "More files lack names; each line gives its reason.".into()
            } else {
                note
            });
        }
    }
}
