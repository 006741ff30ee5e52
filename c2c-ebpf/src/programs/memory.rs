//! Reads that cannot fault: on failure the kernel fills the destination with zeros.

use aya_ebpf::helpers::generated::{bpf_probe_read_kernel, bpf_probe_read_user};
use bytemuck::Pod;

#[inline(always)]
pub fn is_kernel(address: u64) -> bool {
    address >> 63 == 1
}

/// Reads kernel or user memory, and returns whether it could be read.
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

/// Reads user memory, and returns whether it could be read.
#[inline(always)]
pub fn read_user(address: u64, into: &mut [u8]) -> bool {
    // SAFETY: as above.
    0 == unsafe {
        bpf_probe_read_user(into.as_mut_ptr().cast(), into.len() as u32, address as *const _)
    }
}

#[inline(always)]
pub fn read_kernel_bytes(address: u64, into: &mut [u8]) {
    // SAFETY: as above.
    unsafe {
        bpf_probe_read_kernel(into.as_mut_ptr().cast(), into.len() as u32, address as *const _)
    };
}

/// Reads a field of a kernel structure.
#[inline(always)]
pub fn field<T: Pod>(structure: u64, offset: u32) -> T {
    let mut value = T::zeroed();
    read_kernel_bytes(structure.wrapping_add(offset.into()), bytemuck::bytes_of_mut(&mut value));
    value
}

/// Reads an integer of 1 to 8 bytes.
#[inline(always)]
pub fn read_value(address: u64, bytes: u8) -> Option<u64> {
    let mut value = [0; 8];
    let length = usize::from(bytes.wrapping_sub(1) & 7) + 1;
    read_bytes(address, &mut value[..length]).then_some(u64::from_le_bytes(value))
}
