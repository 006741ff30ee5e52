//! Version 2 of the format, whose runs lack the fields that were added at their end.

use std::borrow::Cow;
use std::time::SystemTime;

use c2c_model::{Caches, Observation};
use serde::Deserialize;

use crate::version_3::{Transcript, transcript};
use crate::{entry, version_1};

#[derive(Deserialize)]
pub enum Entry {
    Start { began: SystemTime, run: Run },
    Observation(Observation),
    Run(Run),
    End(Transcript),
}

pub type Run = (version_1::Run, Caches);

impl From<Entry> for entry::Entry<'static> {
    fn from(entry: Entry) -> Self {
        match entry {
            Entry::Start { began, run: old } => Self::Start { began, run: run(old) },
            Entry::Observation(observation) => Self::Observation(Cow::Owned(observation)),
            Entry::Run(old) => Self::Run(run(old)),
            Entry::End(names) => Self::End(transcript(names)),
        }
    }
}

pub fn run((old, caches): Run) -> c2c_model::Run {
    c2c_model::Run { caches, ..version_1::run(old) }
}
