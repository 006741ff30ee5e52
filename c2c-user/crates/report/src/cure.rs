//! What to do about a finding.

use c2c_model::{Location, Text, sentence};
use serde::{Deserialize, Serialize};

/// One piece of advice on how to remove or reduce a finding's contention.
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

/// The kind of change that a cure advises.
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
    /// A remedy that only a later release knows.
    #[serde(other)]
    Other,
}

/// A change to one declaration, given as the code before and the code after.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Edit {
    /// The name of the type or the variable.
    pub name: Text,
    pub declared: Option<Location>,
    pub before: Draft,
    pub after: Draft,
}

/// The source code of a declaration, either as it is or as advised.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Draft {
    /// The size of what it declares. It is unset where a runtime chooses the layout, or where the
    /// size depends on another edit.
    pub bytes: Option<u64>,
    /// How far into a cache line an object of this type was seen to start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub starts_at: Option<u64>,
    pub rows: Vec<DraftRow>,
}

/// One line of a draft, in the program's language.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct DraftRow {
    pub text: Text,
    /// The member or the variable that it declares.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub member: Option<Text>,
    /// Its line number in the file of the edit's declaration.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source_line: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offset: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    /// The cache line that the member starts in, counted from the struct's first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_line: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub change: Option<RowChange>,
    /// The alignment that the row asks for. Each `aligned` row has one, and so do some `retyped`
    /// ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alignment: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub written_by: Option<MemberUsers>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub read_by: Option<MemberUsers>,
}

/// How a row of an advised draft differs from the present code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum RowChange {
    Aligned,
    /// The member is moved to just after the row before it.
    Moved,
    Added,
    /// The type changes, so the code that uses it may have to change too.
    Retyped,
}

/// The threads and the functions that read a member, or that write it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct MemberUsers {
    /// The greatest number of threads that use any one copy of the member.
    pub threads: u32,
    /// The functions that use it, busiest first.
    pub functions: Vec<Text>,
}

impl Edit {
    /// Returns how many bytes the edit adds, if both sizes are known.
    pub fn added_bytes(&self) -> Option<i64> {
        self.after.bytes?.checked_signed_diff(self.before.bytes?)
    }
}

impl Cure {
    /// Makes a cure with no edits. `text` may start in lower case, since [`Self::after`]
    /// capitalizes it.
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
    /// Removes all sizes and offsets, for a layout that cannot be predicted.
    pub fn forget_places(&mut self) {
        (self.bytes, self.starts_at) = (None, None);
        for row in &mut self.rows {
            (row.offset, row.bytes, row.cache_line) = (None, None, None);
        }
    }
}
