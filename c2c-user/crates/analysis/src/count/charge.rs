//! What was made of some timer samples, once their second was judged.

use std::ops::AddAssign;

use c2c_model::{Site, Tid};
use c2c_report::Waste;

/// Whose samples on a line are judged together.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ChargeKey {
    pub site: Site,
    /// Unset in charges that were totalled to bound memory.
    pub tid: Option<Tid>,
    /// Whether the instruction only stores.
    pub stores: bool,
}

/// What some timer samples came to, in timer periods.
#[derive(Clone, Copy, Debug, Default)]
pub struct Charge {
    /// The time at the accesses while the line was contended.
    pub time: f64,
    /// The time spent waiting for transfers, at those accesses or elsewhere.
    pub waste: Waste,
    /// How many transfers that much waiting stands for.
    pub transfers: f64,
    /// The time that is not judged yet, because no window has covered it.
    pub open: f64,
    /// The part of that from seconds in which samples would have shown a second user, and did not.
    pub open_alone: f64,
}

impl AddAssign<&Self> for Charge {
    fn add_assign(&mut self, other: &Self) {
        self.time += other.time;
        self.waste += other.waste;
        self.transfers += other.transfers;
        self.open += other.open;
        self.open_alone += other.open_alone;
    }
}
