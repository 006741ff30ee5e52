//! The copies of a target's memory that pass through a ring. User space keeps none of their bytes.

use bytemuck::{Pod, Zeroable};

/// Memory is copied in aligned chunks of this size, which no line straddles.
pub const CHUNK: usize = 64;
/// Of a stack. 2 KB are enough to get out of a lock's functions, even unoptimised ones.
pub const SHALLOW_CHUNKS: usize = 32;
/// The 8 KB that perf takes.
pub const DEEP_CHUNKS: usize = 128;
/// Of a Java heap: the accessed chunk, eight before it, and one after it.
pub const NEAR_CHUNKS: usize = 10;
/// The most registers that can point to data.
pub const POINTERS: usize = 31;

/// The watchpoint window that is open, or zeros.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct OpenWindow {
    /// No copy may touch it, since each watched byte that the kernel reads is a trap of its own.
    pub line: u64,
    pub line_bytes: u32,
    /// Nonzero if its hits copy their stacks.
    pub wants_stacks: u32,
}

impl OpenWindow {
    #[inline(always)]
    pub fn overlaps(self, start: u64, bytes: usize) -> bool {
        let line_bytes = u64::from(self.line_bytes);
        let last = start.wrapping_add(bytes as u64 - 1);
        last.wrapping_sub(self.line) < (bytes as u64 - 1) + line_bytes
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Contents(u32);

impl Contents {
    pub const STACK: Self = Self(0);
    pub const SURROUNDINGS: Self = Self(1);
}

/// How each record starts.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    pub contents: Contents,
    pub pid: u32,
    /// These two are the sample's, as in its key.
    pub cpu: u16,
    pub copy: u16,
    /// How many of its chunks were read.
    pub chunks: u32,
    pub time: u64,
}

/// It is followed by chunks of the stack, from the one that `sp` is in.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Registers {
    pub ip: u64,
    pub sp: u64,
    pub fp: u64,
    /// Zero if there is no such register.
    pub link: u64,
}

/// Where the header of the Java object that was accessed can be. It is read with the sample, since
/// a collector may have moved the object by any later time.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Surroundings {
    pub instruction: u64,
    pub address: u64,
    pub size: u64,
    /// The address of `near`.
    pub start: u64,
    pub near: [[u8; CHUNK]; NEAR_CHUNKS],
    /// What the registers point to, further back than that.
    pub far: [Pointee; POINTERS],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Pointee {
    /// Zero if nothing was read.
    pub address: u64,
    /// As long as the longest header, which is an array's.
    pub words: [u64; 3],
}
