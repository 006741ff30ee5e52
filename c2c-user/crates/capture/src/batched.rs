//! Empties a BPF hash map in batches, for which aya has no call.

use std::io;
use std::os::fd::{AsFd, AsRawFd};

use aya::maps::MapData;
use bytemuck::Pod;
use nix::errno::Errno;

use crate::bpf::{Bpf, STALE_OBJECT};

const LOOKUP_AND_DELETE_BATCH: libc::c_int = 25;
const BUFFER_BYTES: usize = 1 << 17;

/// The part of the kernel's `bpf_attr` that batch commands use.
#[derive(Default)]
#[repr(C)]
struct BatchAttr {
    in_batch: u64,
    out_batch: u64,
    keys: u64,
    values: u64,
    count: u32,
    map_fd: u32,
    elem_flags: u64,
    flags: u64,
}

/// A BPF hash map, with buffers for reading many of its entries in one system call.
pub struct BatchedMap<K, V> {
    pub map: MapData,
    keys: Vec<K>,
    values: Vec<V>,
}

impl<K: Pod, V: Pod> BatchedMap<K, V> {
    const BATCH: usize = BUFFER_BYTES / (size_of::<K>() + size_of::<V>());

    pub fn new(bpf: &mut Bpf, name: &str) -> anyhow::Result<Self> {
        let map = bpf.map_data(name)?;
        let info = map.info()?;
        let sizes = (info.key_size() as usize, info.value_size() as usize);
        anyhow::ensure!(sizes == (size_of::<K>(), size_of::<V>()), STALE_OBJECT);
        let (keys, values) = (vec![K::zeroed(); Self::BATCH], vec![V::zeroed(); Self::BATCH]);
        Ok(Self { map, keys, values })
    }

    /// Removes every entry, and passes it to `each`.
    pub fn drain(&mut self, mut each: impl FnMut(K, V)) -> io::Result<()> {
        let mut cursor = 0u64;
        let mut attr =
            BatchAttr { map_fd: self.map.fd().as_fd().as_raw_fd() as u32, ..BatchAttr::default() };
        loop {
            attr.out_batch = (&raw mut cursor) as u64;
            (attr.keys, attr.values) =
                (self.keys.as_mut_ptr() as u64, self.values.as_mut_ptr() as u64);
            attr.count = Self::BATCH as u32;
            let size = size_of::<BatchAttr>();
            // SAFETY: `new` checked the map's key and value sizes, so the buffers hold `count` of
            // each. Any bytes are valid in them, and the cursor holds a position in a hash.
            let result = Errno::result(unsafe {
                libc::syscall(libc::SYS_bpf, LOOKUP_AND_DELETE_BATCH, &raw mut attr, size)
            });
            // ENOENT comes with the last batch.
            if let Some(error) = result.err().filter(|error| *error != Errno::ENOENT) {
                return Err(error.into());
            }
            let entries = self.keys.iter().zip(&self.values).take(attr.count as usize);
            entries.for_each(|(key, value)| each(*key, *value));
            if result.is_err() {
                return Ok(());
            }
            attr.in_batch = attr.out_batch;
        }
    }
}
