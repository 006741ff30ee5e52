//! Reads the fields of the JVM's own C++ structures.

use std::ops::Range;

use super::vm_structs::VmStructs;
use crate::memory::ProcessMemory;

/// A view of a JVM's memory and tables, which lasts for one request.
pub struct JvmReader<'a> {
    pub memory: ProcessMemory<'a>,
    pub layout: &'a VmStructs,
    pub image: &'a Range<u64>,
}

impl JvmReader<'_> {
    /// Returns whether a C++ object of the JVM's starts at an address. It checks a function and not
    /// the vtable itself, since a class from a shared archive has a copy of that outside the
    /// library.
    pub fn has_vtable(&self, structure: u64) -> bool {
        let function = self.memory.pointer(structure).and_then(|table| self.memory.pointer(table));
        function.is_some_and(|function| self.image.contains(&function))
    }

    /// Returns the address of a field of one of the JVM's structures.
    pub fn at(&self, structure: u64, field: &str) -> Option<u64> {
        structure.checked_add(self.layout.get(field)?)
    }

    pub fn pointer(&self, structure: u64, field: &str) -> Option<u64> {
        self.memory.pointer(self.at(structure, field)?)
    }

    pub fn int(&self, structure: u64, field: &str) -> Option<i32> {
        self.memory.int(self.at(structure, field)?)
    }

    /// Reads an `int` that cannot be negative.
    pub fn count(&self, structure: u64, field: &str) -> Option<u64> {
        self.int(structure, field)?.try_into().ok()
    }

    pub fn short(&self, structure: u64, field: &str) -> Option<u64> {
        self.memory.number(self.at(structure, field)?, 2)
    }

    /// Reads the next number of a compressed stream. Each byte from 192 on is followed by another,
    /// which counts 64 times as much. From JDK 20 no byte is zero, and each stands for one less.
    pub fn compressed(&self, position: &mut u64) -> Option<u64> {
        let (excluded, mut sum) = (u64::from(self.layout.release >= 20), 0);
        for place in 0..5 {
            let byte = u64::from(self.memory.byte(*position)?);
            *position += 1;
            sum += byte.checked_sub(excluded)? << (6 * place);
            if byte < 192 {
                break;
            }
        }
        Some(sum & u64::from(u32::MAX))
    }
}
