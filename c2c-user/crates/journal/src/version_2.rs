//! Version 2 of the format, whose runs lack the fields that were added at their end.

use c2c_model::{Caches, Observation};

use crate::entry::Entry;
use crate::version_3::{Transcript, transcript};
use crate::{earlier, version_1};

pub type Run = (version_1::Run, Caches);

pub fn upgrade(old: earlier::Entry<Run, Observation, Transcript>) -> Entry<'static> {
    old.upgrade(run, transcript)
}

pub fn run((old, caches): Run) -> c2c_model::Run {
    c2c_model::Run { caches, ..version_1::run(old) }
}
