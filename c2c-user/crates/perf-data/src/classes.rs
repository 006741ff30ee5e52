//! Caches the classes of recent samples. A recording has few classes, in an order that no CPU
//! predicts, and working one out takes a dozen branches.

use c2c_ebpf::class::{Class, Op};

use super::attr::PerfSample;

/// A direct-mapped cache from a sample's data source and event to its class.
pub struct ClassCache([(u64, Op, Class); 256]);

impl ClassCache {
    pub fn new() -> Self {
        Self([(0, Op::Other, Class::of(0, Op::Other)); 256])
    }

    #[inline(always)]
    pub fn of(&mut self, &PerfSample { data_src, event_op, .. }: &PerfSample) -> Class {
        let known = &mut self.0[(data_src.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as usize];
        if (known.0, known.1) != (data_src, event_op) {
            *known = (data_src, event_op, Class::of(data_src, event_op));
        }
        known.2
    }
}
