//! One access to a line, with what the code knows of its address.

use std::ops::Range;

use c2c_names_wire::Reason;

use crate::flow::value::AddressInfo;

/// Offsets here count from the line's first byte.
pub struct LineAccess {
    pub bytes: Range<i64>,
    /// Otherwise it lies somewhere in `bytes`.
    pub exact: bool,
    pub size: u8,
    /// What the accessing function knows of the address, and then each caller that passed it on.
    pub operand: Result<AddressInfo, Reason>,
    pub origins: Vec<Result<AddressInfo, Reason>>,
}

impl LineAccess {
    pub fn pointees(&self) -> impl Iterator<Item = &AddressInfo> {
        self.operand.iter().chain(self.origins.iter().flatten())
    }
}
