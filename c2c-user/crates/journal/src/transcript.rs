//! The names that a run's snapshot was given. With them a replay needs none of the target's
//! binaries. Source text is left out, since a journal is meant to be sent to strangers.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use c2c_model::{
    ArgumentOrigin, Code, CodeName, DataName, DataQuery, Disassembly, FieldQuery, Location, Naming,
    SourceText, Text,
};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Transcript {
    pub(crate) code: FxHashMap<Code, CodeName>,
    pub(crate) origins: FxHashMap<Vec<Code>, Vec<ArgumentOrigin>>,
    pub(crate) data: FxHashMap<DataQuery, DataName>,
    pub(crate) notes: Vec<Text>,
    pub(crate) instructions: FxHashMap<Code, Arc<Disassembly>>,
}

impl Transcript {
    /// Does `work`, and notes each answer that it gets from `names`.
    pub fn of<T>(names: &dyn Naming, work: impl FnOnce(&dyn Naming) -> T) -> (T, Self) {
        let transcribing = Transcribing { names, transcript: Mutex::default() };
        let result = work(&transcribing);
        (result, std::mem::take(&mut transcribing.transcript()))
    }

    /// Answers as the run's names did, and passes on what they were not asked.
    pub fn or<'a>(&'a self, others: &'a dyn Naming) -> impl Naming + 'a {
        Recalling { transcript: self, others }
    }

    /// Another release may count other accesses to a line than the run did. Those that the run
    /// did not ask about go unnamed.
    fn data_name(&self, query: &DataQuery) -> Option<DataName> {
        let is_same_line =
            |(asked, _): &(&DataQuery, _)| (asked.line, &asked.place) == (query.line, &query.place);
        let (asked, name) =
            self.data.get_key_value(query).or_else(|| self.data.iter().find(is_same_line))?;
        let name_of = |access: &FieldQuery| {
            let is_alike = |it: &FieldQuery| {
                (it.offset, it.size, &it.code) == (access.offset, access.size, &access.code)
            };
            let same = asked.accesses.iter().position(|it| it == access);
            name.accessed.get(same.or_else(|| asked.accesses.iter().position(is_alike))?)?.clone()
        };
        Some(DataName { accessed: query.accesses.iter().map(name_of).collect(), ..name.clone() })
    }
}

struct Transcribing<'a> {
    names: &'a dyn Naming,
    transcript: Mutex<Transcript>,
}

impl Transcribing<'_> {
    fn transcript(&self) -> MutexGuard<'_, Transcript> {
        self.transcript.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Naming for Transcribing<'_> {
    fn code(&self, code: &Code) -> Option<CodeName> {
        let name = self.names.code(code)?;
        self.transcript().code.insert(code.clone(), name.clone());
        Some(name)
    }

    fn origins(&self, path: &[Code]) -> Option<Vec<ArgumentOrigin>> {
        let origins = self.names.origins(path)?;
        self.transcript().origins.insert(path.into(), origins.clone());
        Some(origins)
    }

    fn data(&self, query: &DataQuery) -> Option<DataName> {
        let name = self.names.data(query)?;
        self.transcript().data.insert(query.clone(), name.clone());
        Some(name)
    }

    fn source(&self, code: &Code, location: &Location) -> Option<Arc<SourceText>> {
        self.names.source(code, location)
    }

    fn disassembly(&self, code: &Code) -> Option<Arc<Disassembly>> {
        let instructions = self.names.disassembly(code)?;
        self.transcript().instructions.insert(code.clone(), Arc::clone(&instructions));
        Some(instructions)
    }

    fn settle(&self) {
        self.names.settle();
    }

    fn notes(&self) -> Vec<Text> {
        let notes = self.names.notes();
        self.transcript().notes.clone_from(&notes);
        notes
    }
}

struct Recalling<'a> {
    transcript: &'a Transcript,
    others: &'a dyn Naming,
}

impl Naming for Recalling<'_> {
    fn code(&self, code: &Code) -> Option<CodeName> {
        self.transcript.code.get(code).cloned().or_else(|| self.others.code(code))
    }

    fn origins(&self, path: &[Code]) -> Option<Vec<ArgumentOrigin>> {
        self.transcript.origins.get(path).cloned().or_else(|| self.others.origins(path))
    }

    fn data(&self, query: &DataQuery) -> Option<DataName> {
        self.transcript.data_name(query).or_else(|| self.others.data(query))
    }

    fn source(&self, code: &Code, location: &Location) -> Option<Arc<SourceText>> {
        self.others.source(code, location)
    }

    fn disassembly(&self, code: &Code) -> Option<Arc<Disassembly>> {
        match self.transcript.code.contains_key(code) {
            true => self.transcript.instructions.get(code).cloned(),
            false => self.others.disassembly(code),
        }
    }

    fn settle(&self) {
        self.others.settle();
    }

    fn notes(&self) -> Vec<Text> {
        [self.transcript.notes.clone(), self.others.notes()].concat()
    }
}
