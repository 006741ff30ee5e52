//! The sizes of a machine's cache lines and pages.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Address;

/// The size of a word, which is what one watchpoint covers.
pub const WORD_BYTES: u8 = 8;

/// The sizes of a machine's cache lines and pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Geometry {
    pub line: LineSize,
    pub page_bytes: u64,
}

impl Default for Geometry {
    /// Returns the sizes of every x86-64 machine, and of most others.
    fn default() -> Self {
        Self { line: LineSize::default(), page_bytes: 4096 }
    }
}

/// The bytes in a cache line: 32, 64 or 128.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(extend("enum" = [32, 64, 128])))]
#[serde(try_from = "u64")]
pub struct LineSize(u64);

impl Default for LineSize {
    fn default() -> Self {
        Self(64)
    }
}

impl TryFrom<u64> for LineSize {
    type Error = &'static str;

    fn try_from(bytes: u64) -> Result<Self, Self::Error> {
        match bytes {
            32 | 64 | 128 => Ok(Self(bytes)),
            _ => Err("a cache line must have 32, 64 or 128 bytes"),
        }
    }
}

impl LineSize {
    pub const LONGEST: Self = Self(128);

    /// Turns the size that a machine reports into one that we can use. A longer line counts as
    /// several, and nonsense counts as the usual size.
    pub fn reported(bytes: u64) -> Self {
        bytes.min(Self::LONGEST.0).try_into().unwrap_or_default()
    }

    /// Returns the size that a prefetcher takes as one, since a miss on a short line fetches its
    /// neighbour too.
    pub fn paired(self) -> Self {
        Self(self.0.saturating_mul(2).min(Self::LONGEST.0))
    }

    #[inline]
    pub const fn bytes(self) -> u64 {
        self.0
    }

    /// Returns the first byte of an address's line.
    #[inline]
    pub fn line_of(self, address: Address) -> Address {
        Address(address.0 & !(self.0 - 1))
    }

    #[inline]
    pub fn offset_of(self, address: Address) -> u8 {
        (address.0 & (self.0 - 1)) as u8
    }

    /// Returns the last byte of an access, if that is in the next line.
    #[inline]
    pub fn straddled(self, address: Address, size: u8) -> Option<Address> {
        let last = address.plus(size.saturating_sub(1).into());
        (self.line_of(last) != self.line_of(address)).then_some(last)
    }

    pub fn word_of(self, address: Address) -> Word {
        Word(self.offset_of(address) / WORD_BYTES)
    }

    pub fn words(self) -> impl Iterator<Item = Word> {
        (0..self.0 as u8 / WORD_BYTES).map(Word)
    }
}

impl fmt::Display for LineSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// One of a line's words, counted from its start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Word(pub u8);

impl Word {
    pub fn in_line(self, line: Address) -> Address {
        line.plus(u64::from(self.0) * u64::from(WORD_BYTES))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn any_reported_size_gives_one_that_we_can_use() {
        let sizes = [0, 32, 48, 128, 256].map(|bytes| super::LineSize::reported(bytes).bytes());
        assert_eq!(sizes, [64, 32, 64, 128, 128]);
    }
}
