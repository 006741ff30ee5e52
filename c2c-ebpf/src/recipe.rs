//! A recipe says how to compute the address that an instruction accessed, from the registers of a
//! sample that was taken near it. User space makes recipes, and the BPF programs run them.
//!
//! A recipe is keyed by a hash of the code around the sampled address, not by that address. So it
//! cannot go stale when code is replaced, and it serves every process that runs the same code.

use bytemuck::{Pod, Zeroable};

/// Code is read in aligned chunks, which never straddle a page that may be absent.
pub const CHUNK: usize = 64;
/// The decoder is given this many chunks, and the sampled address is in the third.
pub const CHUNKS: usize = 8;
/// A recipe takes its steps from these chunks, and its key covers them. The others only help to
/// find where instructions start, where jumps land and where the function ends.
pub const KEYED_CHUNKS: core::ops::Range<usize> = 1..4;
pub const MAX_STEPS: usize = 8;

/// A request for a recipe: the code around a sampled address that has none yet.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct UnknownCode {
    pub chunks: [[u64; CHUNK / 8]; CHUNKS],
    /// The sampled address's position in the chunks.
    pub position: u32,
    /// A [`StopCause`], as a number.
    pub cause: u32,
    pub call: LastCall,
}

/// The call that the link register points after. It is zeros unless that lies in the keyed chunks.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct LastCall {
    /// The call instruction's position in the chunks.
    pub position: u64,
    /// The first bytes of the called function.
    pub callee: [u64; 8],
}

/// The reason why a thread stopped at the sampled address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopCause {
    /// The timer fired. The thread may have got to the address by a jump.
    Interrupt = 0,
    /// A watchpoint fired, at an access or just after it.
    Trap = 1,
    /// A watchpoint fired in the atomic helper that is called here, in its loop of exclusives.
    ExclusiveTrap = 2,
}

impl UnknownCode {
    /// Hashes the code into its recipe's key. Inlining this would double the size of the programs,
    /// and the time that the kernel takes to load them.
    #[inline(never)]
    pub fn key(&self) -> u64 {
        let mut seed = u64::from(self.position) << 2 | u64::from(self.cause);
        if self.call.position != 0 {
            seed = hash(seed | self.call.position << 32, &self.call.callee);
        }
        self.chunks[KEYED_CHUNKS].iter().fold(seed, hash)
    }

    pub fn cause(&self) -> StopCause {
        match self.cause {
            0 => StopCause::Interrupt,
            1 => StopCause::Trap,
            _ => StopCause::ExclusiveTrap,
        }
    }
}

/// Mixes some words into a quick, non-cryptographic hash.
#[inline(always)]
pub fn hash<const N: usize>(seed: u64, words: &[u64; N]) -> u64 {
    words.iter().fold(seed, |state, word| {
        let mixed = (state.rotate_left(5) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        mixed ^ mixed >> 29
    })
}

/// All that the decoder has found out about a sampled address: the steps that compute the data
/// address, what the access does, and where the function's return address is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Recipe {
    pub operand: OperandInfo,
    /// The number of `steps` to run. The last one gives the address.
    pub length: u8,
    /// The number of accesses that a late sample may belong to. The recipes of the others are
    /// stored under the keys that follow this one's.
    pub choices: u8,
    pub helper: HelperPhase,
    pub epilogue: Epilogue,
    /// If the access was in a function that has returned since, this is the distance to its return
    /// instruction, where the sample then counts. Otherwise it is zero.
    pub returned_from: i32,
    pub steps: [RecipeStep; MAX_STEPS],
    /// For a watchpoint hit, this gives the value that [`Effects::written`] describes.
    pub value: ValueSource,
    pub entry: EntryCheck,
}

/// Tells whether an indirect jump, such as a `switch`'s, has entered the code that a recipe takes
/// to have run straight through. The code does not show such a jump's targets, but the target that
/// was taken is still in a register, or in a table at the index that a register holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct EntryCheck {
    /// The address of the table that a nearby jump takes its target from, or zero.
    pub table: i32,
    pub index: Slot,
    /// The distance in bytes from the start of the access to the sample.
    pub access: u8,
    /// The distance from the earliest instruction that the steps need. Zero turns the check off.
    pub earliest: u8,
    pub unused: u8,
}

impl EntryCheck {
    /// No architecture has more registers that a jump can go through, besides its link register.
    const MAX_REGISTERS: u8 = 30;
    /// A larger value is no index, and the memory that it would lead to is left alone.
    const MAX_CASES: u64 = 1024;

    /// Returns how the sample at `ip` counts if a jump has entered the code, or `None` if none has.
    /// It looks for the jump's target in the first `registers` slots, and in the table.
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

/// Says whether a sample lies in a helper function that stands for one atomic instruction, such as
/// `__aarch64_ldadd8_relax`, and on which side of the access. Such a sample counts at the call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct HelperPhase(u16);

impl HelperPhase {
    pub const OUTSIDE: Self = Self(0);
    pub const BEFORE_ACCESS: Self = Self(1);
    pub const AFTER_ACCESS: Self = Self(2);
    /// No helper is longer.
    pub const MAX_BYTES: u64 = 96;
}

/// Says where a function that is about to return keeps its return address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Epilogue {
    pub by: ReturnAddress,
    /// The distance from the stack pointer to the return address, if that is on the stack.
    pub offset: u16,
    /// The distance that the stack pointer moves until the function has returned.
    pub frame_bytes: u16,
}

/// Says whether a return address is on the stack or in the link register.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct ReturnAddress(u16);

impl ReturnAddress {
    pub const UNKNOWN: Self = Self(0);
    pub const ON_STACK: Self = Self(1);
    pub const IN_LINK: Self = Self(2);
}

/// A value that is computed as a register plus a constant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct ValueSource {
    pub constant: i32,
    pub slot: Slot,
    pub unused: [u8; 3],
}

impl ValueSource {
    #[inline(always)]
    pub fn of(self, values: &Values) -> u64 {
        values.get(self.slot).wrapping_add(self.constant as u64)
    }
}

/// The meaning of the value that comes with a watchpoint hit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Written {
    Unknown = 0,
    /// It is the value that was stored.
    Stored = 1,
    /// It holds the bits that an OR set.
    Set = 2,
    /// It is the old value, which an exchange replaced.
    Replaced = 3,
}

/// What is known about a sample's memory access, apart from its address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct OperandInfo {
    /// The distance from the sampled address to the start of the accessing instruction.
    pub instruction: i16,
    pub resolution: Resolution,
    pub size: u8,
    pub effects: Effects,
    /// For a watchpoint hit, how many bytes of code run on from the access with no call or loop.
    pub straight_bytes: u8,
}

/// The outcome of looking for a sample's data address.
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
    /// The sample is from the hardware, and its line gets rows.
    pub const ADMITTED: Self = Self(5);
    /// The sample is from the hardware, and is counted only in the totals.
    pub const NOT_ADMITTED: Self = Self(6);
    /// The hardware reported a load or a store without its address.
    pub const NO_ADDRESS: Self = Self(7);
    /// The code is 32-bit, or of an extension that the decoder does not know.
    pub const UNDECODABLE: Self = Self(8);
    /// The sample is at no access, but near one where the timer would have stopped had it stalled.
    pub const UNSTALLED: Self = Self(9);
}

/// What an access does to memory and how the nearby code uses it, packed into one byte.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct Effects(u8);

impl Effects {
    pub const fn new(reads: bool, writes: bool, locking: Locking) -> Self {
        Self(reads as u8 | (writes as u8) << 1 | (locking as u8) << 2)
    }

    /// Adds what the nearby code shows. `probes` marks a load whose value is never used, and
    /// `sweeps` an access whose loop advances its address by a fixed step.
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
            1 => Locking::Atomic,
            _ => Locking::Exclusive,
        }
    }
}

/// Says whether an access is atomic, and by what means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Locking {
    Plain = 0,
    /// It is one atomic instruction.
    Atomic = 1,
    /// It is a pair of a load-exclusive and a store-exclusive, which a trap makes fail.
    Exclusive = 2,
}

/// An index into [`Values`]. The low slots are the kernel's `pt_regs`, and the rest are named here.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Slot(pub u8);

impl Slot {
    pub const IP: Self = Self(40);
    pub const THREAD: Self = Self(41);
    pub const ZERO: Self = Self(42);

    /// Returns the slot that holds the result of a step.
    pub const fn step(index: usize) -> Self {
        Self(48 + index as u8)
    }
}

/// The values that a recipe works on: a sample's registers, and the results of earlier steps.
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

/// One step of a recipe. It computes `base + index * scale + displacement`, and then optionally
/// loads from there, masks and narrows. That one shape covers moves, `lea`, adds, left shifts,
/// constant multiplies and extensions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct RecipeStep {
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
    /// Runs the steps, and returns the address. `read` reads an integer of a given size from the
    /// target's memory.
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
