//! Seeded recordings from machines of which no public recording exists.

use std::io;
use std::path::Path;

use super::writer::{INTEL, Machine, Mapping, NODE_BYTES, Records, Sample};

pub const L1_HIT: u64 = 0x10268100142;
pub const LOCAL_HITM: u64 = 0x10668800842;
pub const REMOTE_HITM: u64 = 0x13668800042;
pub const STORE_HIT: u64 = 0x1e05080144;
pub const STORE_MISS: u64 = 0x1e05080184;
pub const NO_ACCESS: u64 = 0x1e05080021;

pub const CODE: u64 = 0x40_0000;
pub const HEAP: u64 = 0x1000_0000;

#[derive(Clone, Copy)]
pub struct Scene {
    pub machine: Machine,
    /// Data sources that prove sharing.
    transfers: &'static [u64],
    others: &'static [u64],
}

pub const SKYLAKE: Scene = Scene {
    machine: INTEL,
    transfers: &[LOCAL_HITM, 0x1066a800842, REMOTE_HITM],
    others: &[
        L1_HIT,
        0x20268100142, // blocked by data
        0x4026a100142, // locked, and blocked by address
        0x11868100242, // fill buffer
        0x10468100442, // L2
        0x10668200842, // L3
        0x11a68201042, // local memory
        0x13a68100042, // remote memory
        STORE_HIT,
        STORE_MISS,
    ],
};

pub const ZEN4: Scene = Scene {
    machine: Machine { cpuid: "AuthenticAMD,25,17,1", events: &["ibs_op//"], ..INTEL },
    transfers: &[0x629800842, 0x83629808042, 0x103629810042],
    others: &[
        0x229080142,    // L1
        0x429080442,    // L2
        0x629080842,    // L3
        0x1a29081042,   // local memory
        0x103a29082042, // remote memory
        0x229080144,    // a store that hit L1
        0x1e29080024,   // a store that missed L2
        NO_ACCESS,
    ],
};

pub const NEOVERSE: Scene = Scene {
    machine: Machine { arch: "aarch64", cpuid: "0x410fd0c0", events: &["memory"], ..INTEL },
    // Peer hits in L2, in L3, and on another node.
    transfers: &[0x8488000442, 0x8688000842, 0x108088008042],
    others: &[0x288100142, 0x688100842, 0x288100144, 0x1e88000024],
};

impl Scene {
    pub fn write(self, path: &Path, seed: u64, samples: usize) {
        self.machine.write(path, &[], |records| self.fill(records, seed, samples)).unwrap();
    }

    /// Three processes of two threads. Each has a heap at the same address, and all map one file,
    /// each at an address of its own.
    pub fn fill(self, records: &mut Records, seed: u64, samples: usize) -> io::Result<()> {
        let shared = |pid| 0x7f00_0000_0000 + (u64::from(pid) << 24);
        for pid in [100, 200, 300] {
            start_process(records, pid)?;
            let file = Mapping { name: "/dev/shm/table", inode: 9, mode: "rw-s", ..heap() };
            records.map(pid, Mapping { start: shared(pid), offset: 0x2000, ..file })?;
        }
        let mut rng = fastrand::Rng::with_seed(seed);
        for _ in 0..samples {
            let pid = 100 * rng.u32(1..=3);
            let (is_hot, is_shared) = (rng.bool(), rng.bool());
            // Skewed, so that some lines fall below perf's limit for being shown.
            let line = if is_hot { (rng.f64().powi(8) * 100.0) as u64 } else { rng.u64(0..4096) };
            // Lines of different heaps would otherwise share an address, which the tables key on.
            let line = if is_shared { line } else { line * 3 + u64::from(pid / 100) };
            let sources = if is_hot && rng.u8(..3) == 0 { self.transfers } else { self.others };
            let place = line * 64 + 8 * rng.u64(..4);
            let site = rng.u64(..3);
            let data_src = sources[rng.usize(..sources.len())];
            let base = if is_shared { shared(pid) } else { HEAP };
            records.sample(Sample {
                pid,
                tid: pid + rng.u32(..2),
                cpu: rng.u32(..8),
                code: CODE + (site << 16) + 16 * rng.u64(..2),
                address: if data_src == NO_ACCESS { 0 } else { base + place },
                physical: (line % 2) * NODE_BYTES + (u64::from(is_shared) << 28) + 0x1000 + place,
                data_src,
                cycles: rng.u64(30..900),
                callers: &[],
            })?;
        }
        Ok(())
    }
}

pub fn heap() -> Mapping<'static> {
    Mapping { start: HEAP, bytes: 1 << 20, offset: HEAP, name: "//anon", inode: 0, mode: "rw-p" }
}

pub fn start_process(records: &mut Records, pid: u32) -> io::Result<()> {
    records.name(pid, pid, "server")?;
    records.name(pid, pid + 1, "worker")?;
    let code = Mapping { bytes: 1 << 16, offset: 0, mode: "r-xp", ..heap() };
    for (index, name) in (0..).zip(["/gone/server", "/gone/libtable.so", "/gone/liblog.so"]) {
        records
            .map(pid, Mapping { start: CODE + (index << 16), name, inode: 1 + index, ..code })?;
    }
    records.map(pid, heap())
}
