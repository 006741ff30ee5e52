//! The counters of `perf c2c`, raised from our own classification.

use std::ops::AddAssign;

use c2c_ebpf::class::{Class, Flag, Level, Op};
use serde::{Deserialize, Serialize};

macro_rules! summable {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
        #[serde(default)]
        pub struct $name { $($(#[$field_doc])* pub $field: u64,)* }

        impl $name {
            pub fn values(&self) -> impl Iterator<Item = u64> + use<> {
                [$(self.$field,)*].into_iter()
            }
        }

        impl AddAssign<&Self> for $name {
            fn add_assign(&mut self, other: &Self) {
                $(self.$field = self.$field.saturating_add(other.$field);)*
            }
        }
    };
}

summable! {
    /// Hardware samples, under perf's names.
    Counters {
        records,
        loads,
        stores,
        /// HITMs of loads, and of stores on the CPUs that report them.
        lcl_hitm,
        rmt_hitm,
        lcl_peer,
        rmt_peer,
        locks,
        blk_data,
        blk_addr,
        ld_uncache,
        ld_io,
        ld_miss,
        ld_noadrs,
        ld_fbhit,
        ld_l1hit,
        ld_l2hit,
        ld_llchit,
        rmt_hit,
        lcl_dram,
        rmt_dram,
        ld_shared,
        ld_excl,
        st_uncache,
        st_noadrs,
        st_l1hit,
        st_l1miss,
        st_na,
        /// The stores among `lcl_hitm` and `rmt_hitm`.
        st_lcl_hitm,
        st_rmt_hitm,
        /// The data or the code address is in no known mapping.
        nomap,
        /// Neither a load nor a store.
        noparse,
    }
}

impl Counters {
    /// Counts some samples of one class.
    pub fn count(&mut self, class: Class, has_address: bool, samples: u64) {
        let when = |flag| if class.has(flag) { samples } else { 0 };
        self.records += samples;
        self.locks += when(Flag::Locked);
        self.blk_data += when(Flag::BlockedByData);
        self.blk_addr += when(Flag::BlockedByAddress);
        match class.op() {
            Op::Other => self.noparse += samples,
            Op::Load => self.loads += samples,
            Op::Store => self.stores += samples,
        }
        match (class.op(), has_address) {
            (Op::Other, _) => {}
            (Op::Load, false) => self.ld_noadrs += samples,
            (Op::Store, false) => self.st_noadrs += samples,
            (Op::Load, true) => self.count_load(class, samples),
            (Op::Store, true) => self.count_store(class, samples),
        }
    }

    fn count_load(&mut self, class: Class, samples: u64) {
        let level = class.level();
        match level {
            Level::Unknown => {}
            Level::L1 => self.ld_l1hit += samples,
            Level::FillBuffer => self.ld_fbhit += samples,
            Level::L2 => self.ld_l2hit += samples,
            Level::Llc => self.ld_llchit += samples,
            Level::LocalHitm => self.lcl_hitm += samples,
            Level::RemoteHitm => self.rmt_hitm += samples,
            Level::RemoteCache => self.rmt_hit += samples,
            Level::LocalDram => self.lcl_dram += samples,
            Level::RemoteDram => self.rmt_dram += samples,
            Level::Uncached => self.ld_uncache += samples,
            Level::Io => self.ld_io += samples,
            Level::Miss => self.ld_miss += samples,
        }
        match (level, class.has(Flag::SnoopHit)) {
            (Level::LocalDram | Level::RemoteDram, true) => self.ld_shared += samples,
            (Level::LocalDram | Level::RemoteDram, false) => self.ld_excl += samples,
            _ => {}
        }
        match (level, class.has(Flag::Peer)) {
            (_, false) => {}
            (Level::RemoteCache | Level::RemoteHitm, true) => self.rmt_peer += samples,
            (_, true) => self.lcl_peer += samples,
        }
    }

    fn count_store(&mut self, class: Class, samples: u64) {
        match class.level() {
            Level::L1 => self.st_l1hit += samples,
            Level::Unknown => self.st_na += samples,
            Level::Uncached => self.st_uncache += samples,
            _ => self.st_l1miss += samples,
        }
        let (of_all, of_stores) = match class.level() {
            Level::LocalHitm => (&mut self.lcl_hitm, &mut self.st_lcl_hitm),
            Level::RemoteHitm => (&mut self.rmt_hitm, &mut self.st_rmt_hitm),
            _ => return,
        };
        *of_all += samples;
        *of_stores += samples;
    }

    pub fn hitm(&self) -> u64 {
        self.lcl_hitm.saturating_add(self.rmt_hitm)
    }

    pub fn ld_lcl_hitm(&self) -> u64 {
        self.lcl_hitm.saturating_sub(self.st_lcl_hitm)
    }

    pub fn ld_rmt_hitm(&self) -> u64 {
        self.rmt_hitm.saturating_sub(self.st_rmt_hitm)
    }

    pub fn peer(&self) -> u64 {
        self.lcl_peer.saturating_add(self.rmt_peer)
    }

    /// Returns how many samples found the line in another core's cache.
    pub fn transfers(&self) -> u64 {
        self.hitm().saturating_add(self.peer())
    }
}

summable! {
    /// Summed cycles of loads. Each load is in the first of these that applies.
    Latencies {
        rmt_hitm,
        lcl_hitm,
        rmt_peer,
        lcl_peer,
        other_loads,
    }
}

impl Latencies {
    pub fn count(&mut self, class: Class, cycles: u64) {
        if class.op() != Op::Load {
            return;
        }
        let sum = match (class.level(), class.has(Flag::Peer)) {
            (Level::RemoteHitm, _) => &mut self.rmt_hitm,
            (Level::LocalHitm, _) => &mut self.lcl_hitm,
            (Level::RemoteCache, true) => &mut self.rmt_peer,
            (_, true) => &mut self.lcl_peer,
            (_, false) => &mut self.other_loads,
        };
        *sum = sum.saturating_add(cycles);
    }
}

#[cfg(test)]
mod tests;
