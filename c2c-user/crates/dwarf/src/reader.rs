//! Reads address ranges and source locations, which several kinds of entry have.

use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use c2c_model::Location;
use gimli::{EndianSlice, LittleEndian, UnitOffset, UnitRef};

/// A cursor over the bytes of a debug section.
pub type SectionReader = EndianSlice<'static, LittleEndian>;

/// Converts a range of code. Returns `None` for code that the linker discarded, which it leaves at
/// address 0 or 1.
pub fn linked(range: gimli::Range) -> Option<Range<u64>> {
    (range.begin > 1 && range.begin < range.end).then_some(range.begin..range.end)
}

pub fn ranges(unit: UnitRef<'_, SectionReader>, offset: UnitOffset) -> Vec<Range<u64>> {
    let ranges = unit.entry(offset).and_then(|entry| unit.die_ranges(&entry));
    ranges.into_iter().flat_map(|ranges| ranges.map_while(Result::ok)).filter_map(linked).collect()
}

/// Builds a source location, with `.` and `..` resolved. Returns `None` for line 0, which is how a
/// compiler says that it does not know.
pub fn located(path: &Path, line: u32) -> Option<Location> {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if plain.file_name().is_some() => _ = plain.pop(),
            other => plain.push(other),
        }
    }
    (line > 0).then(|| Location { path: plain.as_os_str().as_encoded_bytes().into(), line })
}
