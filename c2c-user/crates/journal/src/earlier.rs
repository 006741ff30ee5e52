//! An entry as earlier versions of the format have it. They differ only in what it holds.

use std::borrow::Cow;
use std::time::SystemTime;

use c2c_model::{Observation, Run};
use serde::Deserialize;

use crate::entry;
use crate::transcript::Transcript;

#[derive(Deserialize)]
pub enum Entry<R, O, T> {
    Start { began: SystemTime, run: R },
    Observation(O),
    Run(R),
    End(T),
}

impl<R, O: Into<Observation>, T> Entry<R, O, T> {
    pub fn upgrade(
        self,
        run: fn(R) -> Run,
        transcript: fn(T) -> Transcript,
    ) -> entry::Entry<'static> {
        match self {
            Self::Start { began, run: old } => entry::Entry::Start { began, run: run(old) },
            Self::Observation(old) => entry::Entry::Observation(Cow::Owned(old.into())),
            Self::Run(old) => entry::Entry::Run(run(old)),
            Self::End(old) => entry::Entry::End(transcript(old)),
        }
    }
}
