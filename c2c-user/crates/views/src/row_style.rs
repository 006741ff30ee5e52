//! The emphasis that a row of code gets, which each view shows in its own way.

/// The role of one row of a declaration or of a disassembly.
#[derive(Clone, Copy, PartialEq)]
pub enum RowStyle {
    Heading,
    /// The row is not code, but a note such as a source line or the start of a cache line.
    Remark,
    Plain,
    /// The row is a changed declaration, or an instruction with samples.
    Marked,
}
