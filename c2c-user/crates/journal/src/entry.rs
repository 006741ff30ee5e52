//! What a journal is a list of.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::SystemTime;

use c2c_model::{
    ArgumentOrigin, Code, CodeName, DataName, DataQuery, Disassembly, NameTable, Observation, Run,
    Text,
};

/// One item of a journal.
#[derive(Debug, PartialEq)]
pub enum JournalEntry<'a> {
    /// The first entry, and no other.
    Start {
        began: SystemTime,
        run: Run,
    },
    Observation(Cow<'a, Observation>),
    /// The run's sources or notes have changed.
    Run(Run),
    /// The last entry, if the run ended in good order.
    End(StoredNames),
}

/// The names that a run's report was given, so that a replay needs none of the target's binaries.
/// Source text is left out, since a journal is meant to be sent to strangers.
#[derive(Debug, PartialEq)]
pub struct StoredNames {
    pub code: Vec<(Code, CodeName)>,
    pub origins: Vec<(Vec<Code>, Vec<ArgumentOrigin>)>,
    pub data: Vec<(DataQuery, DataName)>,
    pub notes: Vec<Text>,
    pub disassembly: Vec<(Code, Option<Arc<Disassembly>>)>,
}

impl From<NameTable> for StoredNames {
    fn from(NameTable { code, origins, data, disassembly, notes, source: _ }: NameTable) -> Self {
        let (code, origins) = (Vec::from_iter(code), Vec::from_iter(origins));
        let data = data.0.into_values().flatten().collect();
        Self { code, origins, data, notes, disassembly: Vec::from_iter(disassembly) }
    }
}

impl From<StoredNames> for NameTable {
    fn from(StoredNames { code, origins, data, notes, disassembly }: StoredNames) -> Self {
        let mut names = Self { notes, ..Self::default() };
        names.code.extend(code);
        names.origins.extend(origins);
        names.disassembly.extend(disassembly);
        data.into_iter().for_each(|(query, name)| names.data.of_line(&query).push((query, name)));
        names
    }
}
