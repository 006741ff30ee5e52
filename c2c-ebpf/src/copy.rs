//! The layout of the copies of stacks and Java heaps that samples leave in a ring buffer. User
//! space keeps none of their bytes after it has found callers and objects in them.

use bytemuck::{Pod, Zeroable};

/// Memory is copied in aligned chunks of this size, which no line straddles.
pub const CHUNK: usize = 64;
/// The usual size of a stack copy. 2 KB reach past a lock's functions, even unoptimised ones.
pub const SHALLOW_CHUNKS: usize = 32;
/// The size of a stack copy for full unwinding, which is the 8 KB that perf takes.
pub const DEEP_CHUNKS: usize = 128;
/// The size of a Java heap copy: the accessed chunk, eight before it, and one after it.
pub const NEAR_CHUNKS: usize = 10;
/// No architecture has more registers that can point to data.
pub const POINTERS: usize = 31;

/// What the BPF programs know of the open watchpoint window. It is all zeros if none is open.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct OpenWindow {
    /// The watched line. No copy may touch it, since each watched byte that the kernel reads traps.
    pub line: u64,
    pub line_bytes: u32,
    /// Nonzero if each hit should copy its stack.
    pub wants_stacks: u32,
}

impl OpenWindow {
    /// Returns whether a range of memory touches the watched line.
    #[inline(always)]
    pub fn overlaps(self, start: u64, bytes: usize) -> bool {
        let line_bytes = u64::from(self.line_bytes);
        let last = start.wrapping_add(bytes as u64 - 1);
        last.wrapping_sub(self.line) < (bytes as u64 - 1) + line_bytes
    }
}

/// Says whether a record in the ring holds a stack or a part of a Java heap.
#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct CopyKind(u32);

impl CopyKind {
    pub const STACK: Self = Self(0);
    pub const HEAP: Self = Self(1);
}

/// The start of each record in the ring. [`StackRegisters`] or a [`HeapCopy`] follow it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct CopyHeader {
    pub kind: CopyKind,
    pub pid: u32,
    /// `cpu` and `copy` match the fields of the sample's row key, and tie the copy to its sample.
    pub cpu: u16,
    pub copy: u16,
    /// The number of chunks that could be read.
    pub chunks: u32,
    pub time: u64,
}

/// The registers that unwinding starts from. The stack's chunks follow, from the one with `sp`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct StackRegisters {
    pub ip: u64,
    pub sp: u64,
    pub fp: u64,
    /// The link register, or zero if the architecture has none.
    pub link: u64,
}

/// The parts of a Java heap that may hold the header of an accessed object. They are copied with
/// the sample, since the garbage collector may move the object at any later time.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct HeapCopy {
    pub instruction: u64,
    pub address: u64,
    pub size: u64,
    /// The address of `near`.
    pub start: u64,
    pub near: [[u8; CHUNK]; NEAR_CHUNKS],
    /// The memory that the registers point to before `start`, where a large array's header may be.
    pub far: [FarHeader; POINTERS],
}

/// The first words at an address that a register held.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct FarHeader {
    /// The register's value, or zero if nothing was read.
    pub address: u64,
    /// Three words hold the longest object header, which is an array's.
    pub words: [u64; 3],
}
