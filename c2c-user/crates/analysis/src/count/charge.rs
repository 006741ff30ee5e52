//! What was made of some timer samples, once their second was judged.

use std::ops::AddAssign;

use c2c_model::{ByDistance, Distance, Estimate, Tid};

use super::Site;

/// Whose samples on a line are judged together.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ChargeKey {
    pub site: Site,
    /// Unset in charges that were totalled to bound memory.
    pub tid: Option<Tid>,
    /// Whether the instruction only stores.
    pub stores: bool,
}

/// In timer periods.
#[derive(Clone, Copy, Debug, Default)]
pub struct Charge {
    /// Spent at the accesses while the line was contended.
    pub time: f64,
    /// Spent waiting for transfers, there or elsewhere.
    pub waste: Estimate,
    /// The parts of that which a better layout removes, and of which nothing says whether it does.
    pub removable: f64,
    pub undecided: f64,
    /// The waste again, by how far the line travels.
    pub distances: ByDistance<f64>,
    /// How many transfers that much waiting stands for.
    pub transfers: f64,
    /// Not judged yet, for want of windows.
    pub open: f64,
    /// Those of them from seconds in which samples would have shown a second user, and did not.
    pub open_alone: f64,
}

impl AddAssign<&Self> for Charge {
    fn add_assign(&mut self, other: &Self) {
        self.time += other.time;
        self.waste += other.waste;
        self.removable += other.removable;
        self.undecided += other.undecided;
        Distance::ALL.into_iter().for_each(|far| self.distances[far] += other.distances[far]);
        self.transfers += other.transfers;
        self.open += other.open;
        self.open_alone += other.open_alone;
    }
}
