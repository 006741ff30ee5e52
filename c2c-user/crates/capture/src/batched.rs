//! Empties a hash map in batches, which aya cannot.

use std::io;
use std::marker::PhantomData;
use std::os::fd::{AsFd, AsRawFd};

use aya::maps::MapData;
use bytemuck::{Pod, bytes_of_mut};
use bytes::{Buf, BytesMut};

const LOOKUP_AND_DELETE_BATCH: libc::c_int = 25;
const BUFFER_BYTES: usize = 1 << 17;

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

pub struct BatchedMap<K, V> {
    pub map: MapData,
    keys: BytesMut,
    values: BytesMut,
    types: PhantomData<(K, V)>,
}

impl<K: Pod, V: Pod> BatchedMap<K, V> {
    const BATCH: usize = BUFFER_BYTES / (size_of::<K>() + size_of::<V>());

    pub fn new(map: MapData) -> anyhow::Result<Self> {
        let info = map.info()?;
        let sizes = (info.key_size() as usize, info.value_size() as usize);
        anyhow::ensure!(sizes == (size_of::<K>(), size_of::<V>()), crate::bpf::STALE_OBJECT);
        let buffer = |size| BytesMut::zeroed(Self::BATCH * size);
        Ok(Self { map, keys: buffer(sizes.0), values: buffer(sizes.1), types: PhantomData })
    }

    pub fn drain(&mut self, mut each: impl FnMut(K, V)) -> io::Result<()> {
        let mut cursor = 0u64;
        let mut attr =
            BatchAttr { map_fd: self.map.fd().as_fd().as_raw_fd() as u32, ..BatchAttr::default() };
        loop {
            attr.out_batch = (&raw mut cursor) as u64;
            (attr.keys, attr.values) =
                (self.keys.as_mut_ptr() as u64, self.values.as_mut_ptr() as u64);
            attr.count = Self::BATCH as u32;
            // SAFETY: `new` checked the map's key and value sizes, so the buffers hold `count` of
            // each, and the cursor holds a position in a hash.
            let result = unsafe {
                libc::syscall(
                    libc::SYS_bpf,
                    LOOKUP_AND_DELETE_BATCH,
                    &raw mut attr,
                    size_of::<BatchAttr>(),
                )
            };
            let error = (result < 0).then(io::Error::last_os_error);
            let at_end = match error {
                Some(error) if error.raw_os_error() != Some(libc::ENOENT) => return Err(error),
                other => other.is_some(),
            };
            let (mut keys, mut values) = (&self.keys[..], &self.values[..]);
            for _ in 0..attr.count {
                let (mut key, mut value) = (K::zeroed(), V::zeroed());
                keys.try_copy_to_slice(bytes_of_mut(&mut key))?;
                values.try_copy_to_slice(bytes_of_mut(&mut value))?;
                each(key, value);
            }
            if at_end {
                return Ok(());
            }
            attr.in_batch = attr.out_batch;
        }
    }
}
