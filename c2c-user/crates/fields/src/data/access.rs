//! One access to a line, with what the code knows of its address.

use c2c_dwarf::Bytes;
use c2c_names_wire::Reason;

use crate::flow::value::{AddressInfo, Pointer};

/// Offsets here count from the line's first byte.
pub struct LineAccess {
    pub bytes: Bytes,
    /// Otherwise it lies somewhere in `bytes`.
    pub exact: bool,
    pub size: u8,
    /// What the accessing function knows of the address, and then each caller that passed it on.
    pub operand: Result<AddressInfo, Reason>,
    pub origins: Vec<Result<AddressInfo, Reason>>,
}

impl LineAccess {
    pub fn addresses(&self) -> impl Iterator<Item = &AddressInfo> {
        self.operand.iter().chain(self.origins.iter().flatten())
    }

    /// Returns every typed object that the address is known to lie in.
    pub fn pointers(&self) -> impl Iterator<Item = &Pointer> {
        self.addresses().flat_map(|address| &address.objects)
    }
}
