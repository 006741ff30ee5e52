//! Parses the little-endian fields of perf's records.

use bytes::Buf;

/// The unread rest of some bytes. Each method takes a field off the front, and returns `None` if
/// the bytes end first.
#[derive(Clone, Copy, Debug)]
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    #[inline]
    pub fn u16(&mut self) -> Option<u16> {
        self.0.try_get_u16_le().ok()
    }

    #[inline]
    pub fn u32(&mut self) -> Option<u32> {
        self.0.try_get_u32_le().ok()
    }

    #[inline]
    pub fn u64(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(*self.bytes(8)?.first_chunk()?))
    }

    #[inline]
    pub fn bytes(&mut self, count: u64) -> Option<&'a [u8]> {
        self.0.split_off(..count.try_into().ok()?)
    }

    /// Takes `count` words of eight bytes.
    #[inline]
    pub fn words(&mut self, count: u64) -> Option<Self> {
        self.bytes(count.checked_mul(8)?).map(Self)
    }

    /// Takes a length, and then that many bytes of text and padding. Returns the text.
    pub fn string(&mut self) -> Option<&'a [u8]> {
        let length = self.u32()?;
        Some(Self(self.bytes(length.into())?).rest_as_text())
    }

    /// Returns all that comes before the first NUL.
    pub fn rest_as_text(self) -> &'a [u8] {
        self.0.split(|byte| *byte == 0).next().unwrap_or_default()
    }

    pub fn rest_as_words(mut self) -> impl Iterator<Item = u64> {
        std::iter::from_fn(move || self.u64())
    }
}
