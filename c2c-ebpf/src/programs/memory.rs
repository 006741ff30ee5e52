//! Reads that cannot fault: on failure the kernel fills the destination with zeros.

use aya_ebpf::helpers::generated::{bpf_probe_read_kernel, bpf_probe_read_user};
use bytemuck::Pod;

#[inline(always)]
pub fn is_kernel(address: u64) -> bool {
    address >> 63 == 1
}

/// Returns whether it could be read.
#[inline(always)]
pub fn read_bytes(address: u64, into: &mut [u8]) -> bool {
    let (destination, size) = (into.as_mut_ptr().cast(), into.len() as u32);
    // SAFETY: the destination is ours, and the helpers check the source.
    0 == unsafe {
        if is_kernel(address) {
            bpf_probe_read_kernel(destination, size, address as *const _)
        } else {
            bpf_probe_read_user(destination, size, address as *const _)
        }
    }
}

/// Returns whether it could be read.
#[inline(always)]
pub fn read_user(address: u64, into: &mut [u8]) -> bool {
    // SAFETY: as above.
    0 == unsafe {
        bpf_probe_read_user(into.as_mut_ptr().cast(), into.len() as u32, address as *const _)
    }
}

#[inline(always)]
pub fn read_kernel<T: Pod>(address: u64, into: &mut T) {
    let destination = core::ptr::from_mut(into).cast();
    // SAFETY: as above; any bytes are a valid `Pod`.
    unsafe { bpf_probe_read_kernel(destination, size_of::<T>() as u32, address as *const _) };
}

#[inline(always)]
pub fn field<T: Pod>(structure: u64, offset: u32) -> T {
    let mut value = T::zeroed();
    read_kernel(structure.wrapping_add(offset.into()), &mut value);
    value
}
