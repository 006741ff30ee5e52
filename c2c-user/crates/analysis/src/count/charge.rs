//! The time and the waste that timer samples are charged with, once their second has been judged.

use std::ops::AddAssign;

use c2c_model::{Site, Tid};
use c2c_report::Waste;

/// The instruction and the thread whose samples on a line are judged together.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ChargeKey {
    pub site: Site,
    /// It is unset in charges that were totalled to bound memory.
    pub tid: Option<Tid>,
    /// Whether the instruction only stores.
    pub stores: bool,
}

/// The time and the waste that some timer samples stand for, in timer periods.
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

impl Charge {
    pub fn has_waste(&self) -> bool {
        self.waste.all.estimate > 0.0
    }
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
