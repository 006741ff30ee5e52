//! Makes the C library give freed memory back, so that a long run stays the same size.

use libc::{M_MMAP_THRESHOLD, M_TRIM_THRESHOLD, c_int, mallopt};

/// This is more than a quiet second allocates, which would otherwise fault its pages in each time.
const LARGE_BLOCK: c_int = 1 << 20;
const KEPT_FREE: c_int = 4 * LARGE_BLOCK;

/// Fixes glibc's thresholds. Otherwise, once it has seen a large block freed, it carves later ones
/// out of its heap. Each table that is rebuilt then leaves a hole there, which stays resident.
pub fn return_large_blocks() {
    for (parameter, bytes) in [(M_MMAP_THRESHOLD, LARGE_BLOCK), (M_TRIM_THRESHOLD, KEPT_FREE)] {
        // SAFETY: it takes two integers, and changes only where later blocks come from.
        unsafe { mallopt(parameter, bytes) };
    }
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;

    use super::*;

    #[test]
    fn a_large_block_has_its_own_mapping_even_after_a_larger_one_was_freed() {
        return_large_blocks();
        drop(black_box(vec![1_u8; 16 << 20]));
        let block = black_box(vec![1_u8; 8 << 20]);
        // SAFETY: it takes nothing, and only reads the allocator's counters.
        let mapped = unsafe { libc::mallinfo() }.hblkhd;
        assert!(mapped as usize >= block.len(), "{mapped} bytes are in mappings of their own");
    }
}
