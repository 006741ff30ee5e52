//! What a journal is a list of.

use std::borrow::Cow;
use std::time::SystemTime;

use c2c_model::{Observation, Run};
use serde::{Deserialize, Serialize};

use crate::transcript::Transcript;

/// Raise it with any change to how an [`Entry`] is encoded, and keep the earlier types for reading.
pub const VERSION: u32 = 6;

#[derive(Debug, Serialize, Deserialize)]
pub enum Entry<'a> {
    /// The first, and no other.
    Start {
        began: SystemTime,
        run: Run,
    },
    Observation(Cow<'a, Observation>),
    /// The run's sources or notes have changed.
    Run(Run),
    /// The last, if the run ended in good order.
    End(Transcript),
}
