//! The copies of a target's memory that pass through a ring. User space keeps none of their bytes.

use bytemuck::{Pod, Zeroable};

/// A stack is read in aligned chunks, so that its end costs no more than the chunks beyond it.
pub const STACK_CHUNK: usize = 512;
/// Enough to get out of a lock's functions, even unoptimised ones: at least 2 KB.
pub const SHALLOW_CHUNKS: usize = 5;
/// At least the 8 KB that perf takes.
pub const DEEP_CHUNKS: usize = 17;

pub const NEAR_CHUNK: usize = 64;
pub const NEAR_CHUNKS: usize = 9;
/// The general registers come first in the kernel's `pt_regs`, all but the stack pointer.
pub const POINTERS: usize = 15;

/// What a watchpoint's hit copies. Each includes those before it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(transparent)]
pub struct Copying(u32);

impl Copying {
    pub const NOTHING: Self = Self(0);
    pub const STACK: Self = Self(1);
    pub const OBJECT: Self = Self(2);
}

/// How each record starts.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    pub kind: Copying,
    pub pid: u32,
    /// These two are the sample's, as in its key.
    pub cpu: u16,
    pub copy: u16,
    pub unused: u32,
    pub time: u64,
}

/// It is followed by chunks of the stack, from the one that `sp` is in.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Registers {
    pub ip: u64,
    pub sp: u64,
    pub fp: u64,
}

/// Where the header of the Java object that was accessed can be. It is read at the hit, since a
/// collector may have moved the object by any later time.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Surroundings {
    /// The address of `near`, whose last chunk has the watched word.
    pub start: u64,
    pub near: [[u64; NEAR_CHUNK / 8]; NEAR_CHUNKS],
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
