//! Names for code and data.
//!
//! The files that names come from belong to the target's owner, so a child process reads them:
//! whatever they do to it costs a name, never the run.
//!
//! This crate is private to c2c-live, and its interface may change in any release.

mod budget;
mod cache;
mod child;
mod held;
mod options;
mod server;
mod wire;
mod worker;

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;

use c2c_model::{Code, CodeName, DataName, DataQuery, Mapping, Naming, Pid, Text};
use cache::Cache;
use held::Held;
pub use options::Options;
pub use server::serve;
use worker::{Job, Worker};

/// The hidden first argument that makes this program run [`serve`].
pub const SERVE_ARGUMENT: &str = "--serve-names";

#[derive(Clone)]
pub struct Names {
    shared: Arc<Shared>,
    jobs: mpsc::Sender<Job>,
}

#[derive(Default)]
struct Shared {
    held: Mutex<Held>,
    answers: Mutex<Answers>,
    /// Notified when the last answer is in, and when someone starts to wait for it.
    changed: Condvar,
}

#[derive(Default)]
struct Answers {
    code: Cache<Code, CodeName>,
    data: Cache<DataQuery, DataName>,
    notes: Vec<Text>,
    outstanding: usize,
    is_awaited: bool,
    /// That of every child so far.
    cpu_time: Duration,
}

impl Names {
    pub fn new(options: Options) -> Self {
        let shared = Arc::<Shared>::default();
        let (jobs, queue) = mpsc::channel();
        let worker = Worker::new(options, Arc::clone(&shared));
        // Without the thread the queue is closed, and nothing is ever waited for.
        if let Err(error) =
            std::thread::Builder::new().name("names".into()).spawn(|| worker.run(queue))
        {
            lock(&shared.answers)
                .notes
                .push(format!("Nothing is named: no thread: {error}.").into());
        }
        Self { shared, jobs }
    }

    /// Keeps what an executable mapping's names will need, in case the process or the file goes.
    pub fn hold(&self, pid: Pid, mapping: &Mapping) {
        lock(&self.shared.held).hold(pid, mapping);
    }

    /// Whether all that was asked has been answered.
    pub fn is_idle(&self) -> bool {
        lock(&self.shared.answers).outstanding == 0
    }

    /// What the child process has taken.
    pub fn cpu_time(&self) -> Duration {
        lock(&self.shared.answers).cpu_time
    }

    fn ask(&self, answers: &mut Answers, job: Job) {
        if self.jobs.send(job).is_ok() {
            answers.outstanding += 1;
        }
    }
}

impl Naming for Names {
    fn code(&self, code: &Code) -> Option<CodeName> {
        let mut answers = lock(&self.shared.answers);
        // A compiler at run time keeps adding to its perf map.
        let (name, ask) = answers.code.get(code, matches!(code, Code::Jit { .. }));
        if ask {
            self.ask(&mut answers, Job::Code(code.clone()));
        }
        name
    }

    fn data(&self, query: &DataQuery) -> Option<DataName> {
        let mut answers = lock(&self.shared.answers);
        let (name, ask) = answers.data.get(query, false);
        if ask {
            self.ask(&mut answers, Job::Data(query.clone()));
        }
        name
    }

    fn settle(&self) {
        let mut answers = lock(&self.shared.answers);
        // A JVM may have written its perf map as it ended.
        for code in answers.code.changeable() {
            self.ask(&mut answers, Job::Code(code));
        }
        answers.is_awaited = true;
        self.shared.changed.notify_all();
        let waited = self.shared.changed.wait_while(answers, |answers| answers.outstanding > 0);
        let mut answers = waited.unwrap_or_else(PoisonError::into_inner);
        answers.is_awaited = false;
        answers.code.keep_all();
        answers.data.keep_all();
    }

    fn notes(&self) -> Vec<Text> {
        lock(&self.shared.answers).notes.clone()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
