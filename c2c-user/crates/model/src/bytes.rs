//! Sets of a line's bytes.

use std::ops::{BitAnd, BitOr, BitOrAssign, Sub};

use crate::{WORD_BYTES, Word};

/// A set of the bytes of one cache line, with a bit for each offset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ByteSet(u128);

impl ByteSet {
    pub const ALL: Self = Self(u128::MAX);

    /// Returns the bytes of an access, which may start in the line before.
    pub fn at(offset: i8, size: u8) -> Self {
        let below = |end: i16| {
            let bits = u32::try_from(end).unwrap_or(0);
            Self(u128::MAX.checked_shl(bits).map_or(u128::MAX, |above| !above))
        };
        below(i16::from(offset) + i16::from(size)) - below(offset.into())
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// Returns the offset of its first byte.
    pub fn start(self) -> u8 {
        self.0.trailing_zeros() as u8
    }
}

impl From<Word> for ByteSet {
    fn from(word: Word) -> Self {
        Self(0xff_u128.checked_shl(u32::from(word.0) * u32::from(WORD_BYTES)).unwrap_or(0))
    }
}

impl BitOr for ByteSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for ByteSet {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl BitAnd for ByteSet {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for ByteSet {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

impl FromIterator<Self> for ByteSet {
    fn from_iter<I: IntoIterator<Item = Self>>(all: I) -> Self {
        all.into_iter().fold(Self::default(), BitOr::bitor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_access_keeps_only_its_bytes_in_this_line() {
        assert_eq!(ByteSet::at(8, 8), Word(1).into());
        assert_eq!(ByteSet::at(-4, 8), ByteSet::at(0, 4));
        assert_eq!(ByteSet::at(120, 64), Word(15).into());
        assert!(ByteSet::at(-8, 8).is_empty() && ByteSet::at(5, 0).is_empty());
    }
}
