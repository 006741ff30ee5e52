//! Lockdown lasts until the next boot, so this runs last.

use std::fs;

use super::require_guest;
use super::survival::{SPIN, assert_sampled};
use crate::support::{c2c_live, json, stderr};

#[test]
#[ignore = "runs in the guest"]
fn integrity_mode_works_and_confidentiality_mode_is_named() {
    require_guest();
    let mut command = c2c_live();
    command.args(["--json", "--duration", "1"]).args(SPIN);
    fs::write("/sys/kernel/security/lockdown", "integrity").unwrap();
    assert_sampled(&json(&mut command));
    fs::write("/sys/kernel/security/lockdown", "confidentiality").unwrap();
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(stderr(&output).contains("lockdown"), "{}", stderr(&output));
}
