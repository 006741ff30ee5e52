//! Copies of a target's memory. They hold its secrets, so none is part of an observation.

use serde::{Deserialize, Serialize};

use crate::{Address, Pid, Processes, Stack, Time};

/// Turns copies into what may be kept: return addresses, and names.
pub trait Inspector: Send {
    /// Each stack starts with its copy's `ip`, and goes as far as can be told in the time allowed.
    fn unwind(&mut self, known: &Processes, copies: &[StackCopy]) -> Vec<Stack>;

    /// Sets the naming of one process's objects going.
    fn identify(&mut self, pid: Pid, copies: Vec<ObjectCopy>);
}

/// The top of a thread's stack.
pub struct StackCopy {
    pub pid: Pid,
    pub time: Time,
    pub ip: Address,
    pub stack_pointer: Address,
    pub frame_pointer: Address,
    /// The register in which a call leaves its return address, if there is one.
    pub link: Option<Address>,
    /// The bits of a return address that are no signature.
    pub code_mask: u64,
    pub stack: MemoryCopy,
}

/// The places where the header of an accessed Java object can be.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ObjectCopy {
    /// The accessing instruction.
    pub code: Address,
    pub address: Address,
    pub size: u8,
    /// From well before the accessed line to just beyond it.
    pub near: MemoryCopy,
    /// What registers pointed to, further back.
    pub far: Vec<MemoryCopy>,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct MemoryCopy {
    pub start: Address,
    pub bytes: Vec<u8>,
}

impl MemoryCopy {
    pub fn word(&self, address: Address) -> Option<u64> {
        Some(u64::from_le_bytes(*self.from(address)?.first_chunk()?))
    }

    pub fn from(&self, address: Address) -> Option<&[u8]> {
        self.bytes.get(address.0.checked_sub(self.start.0)?.try_into().ok()?..)
    }
}
