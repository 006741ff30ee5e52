//! Describes one access to a line, and what the code knows of its address.

use c2c_dwarf::Bytes;
use c2c_names_wire::Reason;

use crate::flow::value::{AddressInfo, Pointer};

/// One instruction's access to a cache line. Its offsets count from the line's first byte.
pub struct LineAccess {
    pub bytes: Bytes,
    /// Whether it covers exactly `bytes`. Otherwise it lies somewhere within them.
    pub exact: bool,
    pub size: u8,
    /// What the accessing function knows of the address. `origins` has the same for each caller
    /// that passed the address on.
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
