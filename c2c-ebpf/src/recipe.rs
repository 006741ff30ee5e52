//! How to get from a sample's registers to the address that its instruction accessed.
//!
//! A recipe is keyed by a hash of the code around the sampled address, not by that address. So it
//! cannot go stale when code is replaced, and it serves every process that runs the same code.

use bytemuck::{Pod, Zeroable};

/// Code is read in aligned chunks, which never straddle a page that may be absent.
pub const CHUNK: usize = 64;
/// The chunks handed to the decoder; the sampled address is in the third.
pub const CHUNKS: usize = 8;
/// Those that a recipe takes its steps from, and its key covers. The others only help to find where
/// instructions start, jumps land and the function ends.
pub const KEYED_CHUNKS: core::ops::Range<usize> = 1..4;
pub const MAX_STEPS: usize = 8;

/// The code around an address that has no recipe yet.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct UnknownCode {
    pub chunks: [[u64; CHUNK / 8]; CHUNKS],
    /// The sampled address's position in the chunks.
    pub position: u32,
    /// An [`Arrival`].
    pub arrival: u32,
    pub call: LastCall,
}

/// The call that the link register shows, if that lies in the keyed chunks. Otherwise zeros.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct LastCall {
    pub position: u64,
    /// The start of the code that it calls.
    pub callee: [u64; 8],
}

/// How execution stopped at the sampled address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival {
    /// It may have jumped there.
    Interrupt = 0,
    /// A watchpoint fired, at an access or just after it.
    Trap = 1,
    /// One fired in a loop of exclusives, in the helper that is called there.
    ExclusiveTrap = 2,
}

impl UnknownCode {
    /// Copies of it would double the programs, and the time that the kernel takes to load them.
    #[inline(never)]
    pub fn key(&self) -> u64 {
        let mut seed = u64::from(self.position) << 2 | u64::from(self.arrival);
        if self.call.position != 0 {
            seed = hash(seed | self.call.position << 32, &self.call.callee);
        }
        self.chunks[KEYED_CHUNKS].iter().fold(seed, hash)
    }

    pub fn arrival(&self) -> Arrival {
        match self.arrival {
            0 => Arrival::Interrupt,
            1 => Arrival::Trap,
            _ => Arrival::ExclusiveTrap,
        }
    }
}

#[inline(always)]
pub fn hash<const N: usize>(seed: u64, words: &[u64; N]) -> u64 {
    words.iter().fold(seed, |state, word| {
        let mixed = (state.rotate_left(5) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        mixed ^ mixed >> 29
    })
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Recipe {
    pub operand: OperandInfo,
    /// How many of `steps` to run. The last one gives the address.
    pub length: u8,
    /// A late sample may be of any of so many accesses. The others' recipes have the next keys.
    pub choices: u8,
    pub helper: Helper,
    pub exit: Exit,
    /// Nonzero if the access was in a function that has returned since: the distance to its return,
    /// at which the sample then counts.
    pub returned_from: i32,
    pub steps: [Step; MAX_STEPS],
    /// After a trap: where to find the value that [`Effects::written`] speaks of.
    pub value: Term,
    pub entry: EntryCheck,
}

/// Tells whether an indirect jump, such as a `switch`'s, has entered the code that a recipe takes to
/// have run straight through. The code does not show such a jump's targets, but the target that was
/// taken is still in a register, or in a table at the index that a register holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct EntryCheck {
    /// The address of the table that a nearby jump takes its target from, or zero.
    pub table: i32,
    pub index: Slot,
    /// How many bytes before the sample the access starts.
    pub access: u8,
    /// The same for the earliest instruction that the steps depend on. Zero turns the check off.
    pub earliest: u8,
    pub unused: u8,
}

impl EntryCheck {
    /// No architecture has more registers that a jump can go through, besides its link register.
    const MAX_REGISTERS: u8 = 30;
    /// A larger value is no index, and the memory that it would lead to is left alone.
    const MAX_CASES: u64 = 1024;

    /// What the sample at `ip` comes to if a jump has entered, and otherwise `None`. The first
    /// `registers` slots are looked at.
    #[inline(always)]
    pub fn resolution(
        self,
        ip: u64,
        values: &Values,
        registers: u8,
        read: impl Fn(u64, u8) -> Option<u64>,
    ) -> Option<Resolution> {
        let enters = |target: &u64| ip.wrapping_sub(*target) < self.earliest.into();
        let from_table = || {
            let case = values.get(self.index);
            (self.table != 0 && case < Self::MAX_CASES).then_some(())?;
            read((self.table as u64).wrapping_add(8 * case), 8).filter(enters)
        };
        let mut held = (0..registers.min(Self::MAX_REGISTERS)).map(|slot| values.get(Slot(slot)));
        let target = held.find(enters).or_else(from_table)?;
        let skips_access = ip.wrapping_sub(target) < self.access.into();
        Some(if skips_access { Resolution::NO_ACCESS } else { Resolution::UNRESOLVED })
    }
}

/// Where a sample lies in a helper that stands for one atomic instruction. It then counts at the
/// helper's call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Helper(u16);

impl Helper {
    pub const OUTSIDE: Self = Self(0);
    pub const BEFORE_ACCESS: Self = Self(1);
    pub const AFTER_ACCESS: Self = Self(2);
    /// No helper is longer.
    pub const MAX_BYTES: u64 = 96;
}

/// How a function that returns at once does so.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Exit {
    pub by: ReturnAddress,
    /// From the stack pointer to the return address, if that is on the stack.
    pub offset: u16,
    /// How far the stack pointer moves.
    pub frame_bytes: u16,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct ReturnAddress(u16);

impl ReturnAddress {
    pub const UNKNOWN: Self = Self(0);
    pub const ON_STACK: Self = Self(1);
    pub const IN_LINK: Self = Self(2);
}

/// A register's value plus a constant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Term {
    pub constant: i32,
    pub slot: Slot,
    pub unused: [u8; 3],
}

impl Term {
    #[inline(always)]
    pub fn of(self, values: &Values) -> u64 {
        values.get(self.slot).wrapping_add(self.constant as u64)
    }
}

/// What the value that comes with a watchpoint hit is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Written {
    Unknown = 0,
    Stored = 1,
    /// The bits that it set.
    Set = 2,
    /// What an exchange found there.
    Replaced = 3,
}

/// What is known of a sample besides its address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct OperandInfo {
    /// From the sampled address to the start of the accessing instruction.
    pub instruction: i16,
    pub resolution: Resolution,
    pub size: u8,
    pub effects: Effects,
    /// After a trap: how far the code runs on from the start of the access, with no call or loop.
    pub straight_bytes: u8,
}

/// What came of looking for a sample's data address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct Resolution(u8);

impl Resolution {
    pub const NO_ACCESS: Self = Self(0);
    pub const ADDRESS: Self = Self(1);
    /// The load overwrote its own base, so the steps give the next address of a list walk.
    pub const CHASE: Self = Self(2);
    pub const UNRESOLVED: Self = Self(3);
    /// There was no recipe yet; the recipe's key stands in for the address.
    pub const EARLY: Self = Self(4);
    /// A hardware sample, with a row for its line.
    pub const ADMITTED: Self = Self(5);
    pub const NOT_ADMITTED: Self = Self(6);
    pub const NO_ADDRESS: Self = Self(7);
    /// The code is 32-bit, or of an extension that the decoder does not know.
    pub const UNDECODABLE: Self = Self(8);
    /// At no access, but near one at which the timer would have stopped, had it stalled.
    pub const UNSTALLED: Self = Self(9);
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct Effects(u8);

impl Effects {
    pub const fn new(reads: bool, writes: bool, locking: Locking) -> Self {
        Self(reads as u8 | (writes as u8) << 1 | (locking as u8) << 2)
    }

    /// Marks a load whose value is never used, and an access whose loop moves it on by a fixed
    /// step.
    pub const fn in_context(self, probes: bool, sweeps: bool, written: Written) -> Self {
        Self(self.0 | (probes as u8) << 4 | (sweeps as u8) << 5 | (written as u8) << 6)
    }

    pub const fn written(self) -> Written {
        match self.0 >> 6 {
            1 => Written::Stored,
            2 => Written::Set,
            3 => Written::Replaced,
            _ => Written::Unknown,
        }
    }

    pub const fn probes(self) -> bool {
        self.0 & 16 != 0
    }

    pub const fn sweeps(self) -> bool {
        self.0 & 32 != 0
    }

    pub const fn reads(self) -> bool {
        self.0 & 1 != 0
    }

    pub const fn writes(self) -> bool {
        self.0 & 2 != 0
    }

    pub const fn locking(self) -> Locking {
        match self.0 >> 2 & 3 {
            0 => Locking::Plain,
            1 => Locking::Counts,
            2 => Locking::Acquires,
            _ => Locking::Exclusive,
        }
    }
}

/// How an access is made atomic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Locking {
    Plain = 0,
    Counts = 1,
    Acquires = 2,
    /// By a pair of exclusives, which a trap makes fail.
    Exclusive = 3,
}

/// An index into [`Values`]: the kernel's `pt_regs`, then the slots below.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Slot(pub u8);

impl Slot {
    pub const IP: Self = Self(40);
    pub const THREAD: Self = Self(41);
    pub const ZERO: Self = Self(42);

    /// The result of an earlier step.
    pub const fn step(index: usize) -> Self {
        Self(48 + index as u8)
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub struct Values(pub [u64; 64]);

impl Values {
    #[inline(always)]
    pub fn get(&self, slot: Slot) -> u64 {
        self.0[usize::from(slot.0) % 64]
    }

    #[inline(always)]
    pub fn set(&mut self, slot: Slot, value: u64) {
        self.0[usize::from(slot.0) % 64] = value;
    }
}

/// An addressing mode, optionally dereferenced, masked and narrowed. That one shape covers
/// moves, `lea`, adds, left shifts, constant multiplies and extensions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Step {
    pub displacement: i32,
    pub scale: i32,
    pub mask: i32,
    pub base: Slot,
    pub index: Slot,
    /// Nonzero to read the result from the sum's address.
    pub loads: u8,
    /// The result's width in bytes, negative to extend its sign.
    pub width: i8,
}

impl Recipe {
    /// `read` gives the value of so many bytes of the target's memory.
    #[inline(always)]
    pub fn address(
        &self,
        values: &mut Values,
        read: impl Fn(u64, u8) -> Option<u64>,
    ) -> Option<u64> {
        let mut result = 0;
        for (index, step) in self.steps.iter().enumerate() {
            if index >= usize::from(self.length) {
                break;
            }
            let bytes = step.width.unsigned_abs();
            result = (values.get(step.index).wrapping_mul(step.scale as u64))
                .wrapping_add(values.get(step.base))
                .wrapping_add(step.displacement as u64);
            if step.loads != 0 {
                result = read(result, bytes)?;
            }
            let spare = 64u32.wrapping_sub(8 * u32::from(bytes));
            result = (result & step.mask as u64).wrapping_shl(spare);
            result = match step.width {
                ..0 => (result as i64).wrapping_shr(spare) as u64,
                _ => result.wrapping_shr(spare),
            };
            values.set(Slot::step(index), result);
        }
        Some(result)
    }
}
