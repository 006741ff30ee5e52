//! Classifies a hardware sample's `perf_mem_data_src`. Every sample gets exactly one [`Level`].

use bytemuck::{Pod, Zeroable};

/// The kind of memory operation that a hardware sample caught.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    /// Neither a load nor a store. IBS samples any micro-op, and most of them touch no memory.
    Other = 0,
    Load = 1,
    Store = 2,
}

/// The level of the memory hierarchy that supplied a sample's data. A HITM is a hit on a line that
/// another core's cache had modified.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Unknown = 0,
    L1 = 1,
    FillBuffer = 2,
    L2 = 3,
    Llc = 4,
    LocalHitm = 5,
    RemoteHitm = 6,
    RemoteCache = 7,
    LocalDram = 8,
    RemoteDram = 9,
    Uncached = 10,
    Io = 11,
    /// The access missed, and the hardware did not say what served it.
    Miss = 12,
}

/// A fact that the hardware reports about a sample, in addition to its [`Level`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flag {
    Locked = 1 << 6,
    BlockedByData = 1 << 7,
    BlockedByAddress = 1 << 8,
    /// Another cache held the line clean.
    SnoopHit = 1 << 9,
    /// A peer's cache supplied the line; Arm reports this in place of HITM.
    Peer = 1 << 10,
}

/// A sample's [`Op`], [`Level`] and [`Flag`]s, small enough for a map key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct Class(u16);

impl Class {
    /// Classifies a sample. `event_op` is the operation of the event that fired, or [`Op::Other`]
    /// for an event that samples both kinds. It overrides `data_src`, because some kernels label an
    /// E-core's stores as loads.
    #[inline(always)]
    pub fn of(data_src: u64, event_op: Op) -> Self {
        let source = DataSource(data_src);
        let op = match event_op {
            Op::Other => source.op(),
            known => known,
        };
        let flag = |flag: Flag, bit: u32| (source.0 >> bit & 1) as u16 * flag as u16;
        Self(
            op as u16
                | (source.level() as u16) << 2
                | flag(Flag::Locked, 25)
                | flag(Flag::BlockedByData, 41)
                | flag(Flag::BlockedByAddress, 42)
                | flag(Flag::SnoopHit, 21)
                | flag(Flag::Peer, 39),
        )
    }

    #[inline(always)]
    pub fn op(self) -> Op {
        match self.0 & 3 {
            1 => Op::Load,
            2 => Op::Store,
            _ => Op::Other,
        }
    }

    #[inline(always)]
    pub fn level(self) -> Level {
        match self.0 >> 2 & 0xf {
            1 => Level::L1,
            2 => Level::FillBuffer,
            3 => Level::L2,
            4 => Level::Llc,
            5 => Level::LocalHitm,
            6 => Level::RemoteHitm,
            7 => Level::RemoteCache,
            8 => Level::LocalDram,
            9 => Level::RemoteDram,
            10 => Level::Uncached,
            11 => Level::Io,
            12 => Level::Miss,
            _ => Level::Unknown,
        }
    }

    #[inline(always)]
    pub fn has(self, flag: Flag) -> bool {
        self.0 & flag as u16 != 0
    }

    /// Returns whether the line came out of another core's cache, which shows that it is shared.
    #[inline(always)]
    pub fn proves_sharing(self) -> bool {
        matches!(self.level(), Level::LocalHitm | Level::RemoteHitm) || self.has(Flag::Peer)
    }
}

/// The bits of perf's `perf_mem_data_src`.
#[derive(Clone, Copy)]
struct DataSource(u64);

impl DataSource {
    const LOAD: u64 = 1 << 1;
    const STORE: u64 = 1 << 2;
    const HIT: u64 = 1 << 6;
    const MISS: u64 = 1 << 7;
    const L1: u64 = 1 << 8;
    const FILL_BUFFER: u64 = 1 << 9;
    const L2: u64 = 1 << 10;
    const L3: u64 = 1 << 11;
    const LOCAL_RAM: u64 = 1 << 12;
    const REMOTE_RAM: u64 = 0b11 << 13;
    const REMOTE_CACHE: u64 = 0b11 << 15;
    const IO: u64 = 1 << 17;
    const UNCACHED: u64 = 1 << 18;
    const HITM: u64 = 1 << 23;
    const REMOTE: u64 = 1 << 37;
    const FORWARDED_OR_PEER: u64 = 0b11 << 38;

    #[inline(always)]
    fn any(self, bits: u64) -> bool {
        self.0 & bits != 0
    }

    #[inline(always)]
    fn op(self) -> Op {
        if self.any(Self::LOAD) {
            Op::Load
        } else if self.any(Self::STORE) {
            Op::Store
        } else {
            Op::Other
        }
    }

    #[inline(always)]
    fn level(self) -> Level {
        // Zen 2 and 3 set L3 and "remote cache" together for any cache of their own node.
        let remote = self.any(Self::REMOTE) || self.any(Self::REMOTE_CACHE) && !self.any(Self::L3);
        if self.any(Self::HITM) {
            return if remote { Level::RemoteHitm } else { Level::LocalHitm };
        }
        if remote && self.any(Self::FORWARDED_OR_PEER) {
            return Level::RemoteCache;
        }
        // Haswell and Broadwell give remote DRAM the level number of L3.
        if self.any(Self::REMOTE_RAM) {
            return Level::RemoteDram;
        }
        if self.any(Self::MISS) && !self.any(Self::HIT) {
            return Level::Miss;
        }
        match self.0 >> 33 & 0xf {
            0 | 15 => self.level_from_flags(remote),
            6 | 9 | 13 | 14 if remote => Level::RemoteDram,
            6 | 9 | 13 | 14 => Level::LocalDram,
            8 => Level::Uncached,
            10 => Level::Io,
            _ if remote => Level::RemoteCache,
            1 | 7 => Level::L1,
            5 | 12 => Level::FillBuffer,
            2 => Level::L2,
            _ => Level::Llc,
        }
    }

    /// Reads the level from the older flag bits, for kernels that leave its number unset.
    #[inline(always)]
    fn level_from_flags(self, remote: bool) -> Level {
        if remote {
            Level::RemoteCache
        } else if !self.any(Self::HIT) {
            Level::Unknown
        } else if self.any(Self::UNCACHED) {
            Level::Uncached
        } else if self.any(Self::IO) {
            Level::Io
        } else if self.any(Self::L1) {
            Level::L1
        } else if self.any(Self::FILL_BUFFER) {
            Level::FillBuffer
        } else if self.any(Self::L2) {
            Level::L2
        } else if self.any(Self::L3) {
            Level::Llc
        } else if self.any(Self::LOCAL_RAM) {
            Level::LocalDram
        } else {
            Level::Unknown
        }
    }
}
