//! The client, which queues questions for the child and keeps its answers.

use std::path::PathBuf;
use std::sync::{Arc, PoisonError, mpsc};
use std::time::{Duration, Instant};

use c2c_launch::SudoUser;
use c2c_model::{
    ArgumentOrigin, Code, CodeName, DataName, DataQuery, Disassembly, Location, Mapping,
    ObjectCopy, Pid, SourceText, Text,
};
use c2c_names_wire::{ChildSetup, Credentials, FrameInfo, NameAnswer};

use crate::answers::Answers;
use crate::child;
use crate::debuginfod::Downloads;
use crate::options::Options;
use crate::question::Question;
use crate::state::ClientState;
use crate::sync::lock;
use crate::worker::Worker;

/// Past so many questions in the queue, no copy of an object joins it.
const MAX_QUEUED: usize = 1024;
const MAX_LATEST_NAMES: usize = 4096;

/// The source of all names. Its clones share one child, and one store of answers.
#[derive(Clone)]
pub struct Names {
    shared: Arc<ClientState>,
    questions: mpsc::Sender<Question>,
    no_source: bool,
}

impl Names {
    pub fn new(options: Options) -> Self {
        let caller = SudoUser::find();
        let own_home = std::env::var_os("HOME").map(PathBuf::from);
        let homes = own_home
            .into_iter()
            .chain(caller.iter().flat_map(|it| &it.account).map(|it| it.dir.clone()));
        let downloaded = options.debuginfod.as_ref().map(|it| it.cache.clone());
        let setup = ChildSetup {
            debug_dirs: options.debug_dirs.into_iter().map(Into::into).collect(),
            caches: homes.map(|home| home.join(".debug").into()).chain(downloaded).collect(),
            vmlinux: options.vmlinux.map(Into::into),
            geometry: options.geometry,
            origin: options.origin,
            no_source: options.no_source,
            caller: caller.map(|caller| {
                let (uid, gid, groups) = caller.ids();
                Credentials { uid, gid, groups }
            }),
        };
        let downloads = options.debuginfod.map(Downloads::new).map(Arc::new);
        let shared = Arc::new(ClientState { downloads, ..ClientState::default() });
        let (questions, queue) = mpsc::channel();
        let worker = Worker::new(setup, Arc::clone(&shared));
        // Without the thread the queue is closed, and nothing is ever waited for.
        if let Err(error) =
            std::thread::Builder::new().name("names".into()).spawn(|| worker.run(queue))
        {
            lock(&shared.answers)
                .notes
                .push(format!("Nothing is named: no thread: {error}.").into());
        }
        Self { shared, questions, no_source: options.no_source }
    }

    /// Keeps what an executable mapping's names will need, in case the process or the file goes.
    pub fn hold(&self, pid: Pid, mapping: &Mapping) {
        lock(&self.shared.open_files).hold(pid, mapping);
    }

    /// Returns whether all that was asked has been answered.
    pub fn is_idle(&self) -> bool {
        lock(&self.shared.answers).outstanding == 0
    }

    /// Returns the CPU time that the child has taken.
    pub fn cpu_time(&self) -> Duration {
        lock(&self.shared.answers).cpu_time
    }

    /// Returns the resident size of the child.
    pub fn memory_bytes(&self) -> u64 {
        lock(&self.shared.answers).helpers.iter().filter_map(|it| child::resident_bytes(*it)).sum()
    }

    /// Forgets all names, for another run. Only the files that the child has read stay held, and
    /// loaded.
    pub fn start_afresh(&self) {
        lock(&self.shared.open_files).keep_only_read_files();
        let answers = &mut *lock(&self.shared.answers);
        (answers.known, answers.latest, answers.java_lines) = Default::default();
    }

    /// Waits for the downloads that are under way, and returns whether any file has arrived.
    pub(crate) fn wait_for_downloads(&self) -> bool {
        self.shared.downloads.as_ref().is_some_and(|downloads| downloads.wait())
    }

    /// Describes the download that is under way.
    pub fn download_progress(&self) -> Option<Text> {
        self.shared.downloads.as_ref()?.progress()
    }

    pub fn give_up_downloads(&self) {
        self.shared.downloads.iter().for_each(|downloads| downloads.give_up());
    }

    pub(crate) fn frame(&self, code: Code) -> Option<FrameInfo> {
        self.get(Question::Frame(code))
            .map(|it| if let NameAnswer::Frame(info) = it { info } else { FrameInfo::default() })
    }

    pub(crate) fn identify(&self, pid: Pid, copies: Vec<ObjectCopy>) {
        let mut answers = lock(&self.shared.answers);
        if answers.outstanding < MAX_QUEUED {
            self.ask(&mut answers, Question::Objects(pid, copies));
        }
    }

    /// Returns whether every answer came by then.
    pub(crate) fn wait_until(&self, deadline: Option<Instant>) -> bool {
        let patience =
            deadline.map_or(Duration::MAX, |it| it.saturating_duration_since(Instant::now()));
        let answers = lock(&self.shared.answers);
        let waited =
            self.shared.changed.wait_timeout_while(answers, patience, |it| it.outstanding > 0);
        !waited.unwrap_or_else(PoisonError::into_inner).1.timed_out() && !patience.is_zero()
    }

    fn get(&self, question: Question) -> Option<NameAnswer> {
        let mut answers = lock(&self.shared.answers);
        answers.take_in_new_files();
        let (answer, is_to_ask) = answers.known.get(&question, question.is_about_jit_code());
        if is_to_ask {
            self.ask(&mut answers, question);
        }
        answer
    }

    fn ask(&self, answers: &mut Answers, question: Question) {
        match self.questions.send(question) {
            Ok(()) => answers.outstanding += 1,
            Err(mpsc::SendError(question)) => answers.known.answer(&question, NameAnswer::Nothing),
        }
    }

    /// Returns an instruction's name, or `None` if the child has yet to answer. So do the others
    /// below.
    pub(crate) fn code(&self, code: &Code) -> Option<CodeName> {
        let answer = self.get(Question::Code(code.clone()))?;
        Some(if let NameAnswer::Code(name) = answer { name } else { CodeName::default() })
    }

    pub(crate) fn origins(&self, path: &[Code]) -> Option<Vec<ArgumentOrigin>> {
        let NameAnswer::Origins(origins) = self.get(Question::Origins(path.into()))? else {
            return Some(Vec::new());
        };
        let placed = origins.into_iter().map_while(|ArgumentOrigin { call, argument }| {
            Some(ArgumentOrigin { call: path.get(call.frame)?.plus(call.distance), argument })
        });
        Some(placed.collect())
    }

    pub(crate) fn data(&self, query: &DataQuery) -> Option<DataName> {
        let in_jvm = lock(&self.shared.answers).java_lines.name(query);
        if let Some(Ok(name)) = in_jvm {
            return Some(name);
        }
        let Some(answer) = self.get(Question::Data(query.clone())) else {
            return lock(&self.shared.answers).latest.get(query);
        };
        let mut name = if let NameAnswer::Data(name) = answer { name } else { DataName::default() };
        name.accessed.resize(query.accesses.len(), None);
        name.unnamed = name.unnamed.map(|own| in_jvm.and_then(Result::err).unwrap_or(own));
        let latest = &mut lock(&self.shared.answers).latest;
        if latest.0.len() >= MAX_LATEST_NAMES {
            latest.0.clear();
        }
        *latest.of_line(query) = vec![(query.clone(), name.clone())];
        Some(name)
    }

    pub(crate) fn source(&self, code: &Code, location: &Location) -> Option<Arc<SourceText>> {
        let question =
            (!self.no_source).then(|| Question::Source(code.clone(), location.clone()))?;
        if let NameAnswer::Source(text) = self.get(question)? { Some(text) } else { None }
    }

    pub(crate) fn disassembly(&self, code: &Code) -> Option<Arc<Disassembly>> {
        let answer = self.get(Question::Disassembly(code.clone()))?;
        if let NameAnswer::Disassembly(instructions) = answer { Some(instructions) } else { None }
    }

    /// Asks about all JIT code again, since a runtime may have written its perf map as it ended.
    pub(crate) fn renew_jit_names(&self) {
        let mut answers = lock(&self.shared.answers);
        for question in answers.known.reopen(|it| matches!(it, Question::Code(Code::Jit { .. }))) {
            self.ask(&mut answers, question);
        }
    }

    /// Blocks until all that was asked is answered, or has timed out.
    pub(crate) fn wait_for_answers(&self) {
        let mut answers = lock(&self.shared.answers);
        answers.is_awaited = true;
        self.shared.changed.notify_all();
        let waited = self.shared.changed.wait_while(answers, |answers| answers.outstanding > 0);
        let mut answers = waited.unwrap_or_else(PoisonError::into_inner);
        answers.is_awaited = false;
        answers.known.keep_all();
    }

    pub(crate) fn notes(&self) -> Vec<Text> {
        let of_downloads = self.shared.downloads.iter().flat_map(|downloads| downloads.notes());
        of_downloads.chain(lock(&self.shared.answers).notes.clone()).collect()
    }
}
