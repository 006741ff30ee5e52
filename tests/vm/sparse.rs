//! A small VM with slots for 256 CPUs, of which two are filled.

use super::probe::footprint;
use super::require_guest;
use super::survival::{SPIN, assert_sampled};
use crate::support::{c2c_live, json};

#[test]
#[ignore = "runs in the guest"]
fn empty_slots_cost_next_to_nothing() {
    require_guest();
    assert_eq!(std::fs::read_to_string("/sys/devices/system/cpu/possible").unwrap(), "0-255\n");
    let footprint = footprint(2);
    assert!(footprint.descriptors < 64 && footprint.megabytes < 50, "{footprint:?}");
    assert_sampled(&json(c2c_live().args(["--json", "--duration=1"]).args(SPIN)));
}
