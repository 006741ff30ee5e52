//! What to do about a finding.

use c2c_model::{Location, Text, sentence};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Cure {
    pub remedy: Remedy,
    pub text: Text,
    /// The part of the finding's `waste_percent` that it is aimed at. Two cures can be aimed at the
    /// same part.
    pub saves_percent: Option<f64>,
    #[serde(default)]
    pub edits: Vec<Edit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Remedy {
    SeparateFields,
    PadElements,
    AlignArray,
    AlignAllocations,
    SeparateVariables,
    PadStart,
    RoundUpSlices,
    DealBlocks,
    SwapDimensions,
    Reduce,
    TestFirst,
    RemoveWrite,
    WriteLessOften,
    SplitLock,
    MeetLessOften,
    BatchQueue,
    ShardStatistic,
    TakeBlocks,
    Borrow,
    ShareLess,
    TuneRuntime,
    Confirm,
    /// One that only a later release knows.
    #[serde(other)]
    Other,
}

/// One declaration, as it is and as advised.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Edit {
    /// Of the type or the variable.
    pub name: Text,
    pub declared: Option<Location>,
    pub before: Draft,
    pub after: Draft,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Draft {
    /// Unset where a runtime chooses the layout, or where it depends on another edit.
    pub bytes: Option<u64>,
    /// How far into a cache line one of them was seen to start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub starts_at: Option<u64>,
    pub rows: Vec<Row>,
}

/// A line of code, in the program's language.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Row {
    pub text: Text,
    /// The member or the variable that it declares.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub member: Option<Text>,
    /// In the file of the edit's declaration.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source_line: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offset: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    /// The one that it starts in, counted from the struct's first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_line: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub change: Option<Change>,
    /// What an `aligned` row asks for, and some `retyped` ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alignment: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub written_by: Option<Users>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub read_by: Option<Users>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Change {
    Aligned,
    /// To just after the row before it.
    Moved,
    Added,
    /// The code that uses it may have to change too.
    Retyped,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Users {
    /// The most that use any one copy of it.
    pub threads: u32,
    /// Busiest first.
    pub functions: Vec<Text>,
}

impl Edit {
    pub fn added_bytes(&self) -> Option<i64> {
        self.after.bytes?.checked_signed_diff(self.before.bytes?)
    }
}

impl Cure {
    /// `text` may start in lower case, until it is known what comes before it.
    pub fn new(remedy: Remedy, text: impl AsRef<str>) -> Self {
        Self { remedy, text: text.as_ref().into(), saves_percent: None, edits: Vec::new() }
    }

    pub fn saving(self, saves_percent: Option<f64>) -> Self {
        Self { saves_percent, ..self }
    }

    /// Puts the words that link it to the cure before it in front of its text.
    pub fn after(self, words: &str) -> Self {
        let starts_sentence = words.is_empty() || words.ends_with(". ");
        let text = if starts_sentence { sentence(&self.text) } else { self.text.to_string() };
        Self { text: format!("{words}{text}").into(), ..self }
    }
}

impl Draft {
    pub fn forget_places(&mut self) {
        (self.bytes, self.starts_at) = (None, None);
        self.rows
            .iter_mut()
            .for_each(|row| (row.offset, row.bytes, row.cache_line) = (None, None, None));
    }
}
