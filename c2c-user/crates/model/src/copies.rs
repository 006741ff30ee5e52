//! Copies of a target's memory. They hold its secrets, so none is part of an observation.

use serde::{Deserialize, Serialize};

use crate::{Address, Pid, Processes, Stack, Time};

/// Turns copies into what may be kept: return addresses, and names.
pub trait Inspector: Send {
    /// Returns a stack for each copy. It starts with the copy's `ip`, and goes as far as can be
    /// told in the time allowed.
    fn unwind(&mut self, known: &Processes, copies: &[StackCopy]) -> Vec<Stack>;

    /// Starts the naming of one process's objects.
    fn identify(&mut self, pid: Pid, copies: Vec<ObjectCopy>);
}

/// A copy of the top of a thread's stack, with the registers that unwinding needs.
pub struct StackCopy {
    pub pid: Pid,
    pub time: Time,
    pub ip: Address,
    pub stack_pointer: Address,
    pub frame_pointer: Address,
    /// The register in which a call leaves its return address, if there is one.
    pub link: Option<Address>,
    /// The bits of a return address that are not part of a pointer authentication code.
    pub code_mask: u64,
    pub stack: MemoryCopy,
}

/// Copies of the places where the header of an accessed Java object can be.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ObjectCopy {
    /// The accessing instruction.
    pub code: Address,
    pub address: Address,
    pub size: u8,
    /// The memory from well before the accessed line to just beyond it.
    pub near: MemoryCopy,
    /// The memory that registers pointed to, further back.
    pub far: Vec<MemoryCopy>,
}

/// Some bytes of a target's memory, with the address of the first.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct MemoryCopy {
    pub start: Address,
    pub bytes: Vec<u8>,
}

impl MemoryCopy {
    pub fn word(&self, address: Address) -> Option<u64> {
        Some(u64::from_le_bytes(*self.from(address)?.first_chunk()?))
    }

    /// Returns the bytes from an address on, if the copy has that address.
    pub fn from(&self, address: Address) -> Option<&[u8]> {
        self.bytes.get(address.0.checked_sub(self.start.0)?.try_into().ok()?..)
    }
}
