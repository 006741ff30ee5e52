//! Tests that `cargo xtask vm` runs in a guest. They load modules and change kernel settings.

mod agent;
mod arm64;
mod hardware;
mod isolated;
mod lockdown;
mod probe;
mod script;
mod service;
mod sparse;
mod survival;
mod verifier;
mod wide;

use std::process::Command;

use crate::support::succeed;

/// Every test starts with this, so that `--ignored` cannot change a real machine.
fn require_guest() {
    let booted_with = std::fs::read_to_string("/proc/cmdline").unwrap();
    assert!(booted_with.contains("C2C_GUEST="), "this test runs only under `cargo xtask vm`");
}

/// The first two numbers of the kernel's version.
fn kernel() -> [u32; 2] {
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let mut numbers = release.split('.').map(|number| number.parse().unwrap());
    [(); 2].map(|()| numbers.next().unwrap())
}

/// A kernel module of this directory, loaded until this is dropped.
struct Module(&'static str);

impl Module {
    fn load(name: &'static str, parameters: &str) -> Self {
        require_guest();
        succeed(
            Command::new("insmod").arg(format!("/{name}.ko")).args(parameters.split_whitespace()),
        );
        Self(name)
    }

    fn stand_in(parameters: &str) -> Self {
        Self::load("stand_in", parameters)
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // A failure shows when the next test loads it.
        let _ = Command::new("rmmod").arg(self.0).status();
    }
}

/// A kernel setting, changed until this is dropped.
struct Setting(&'static str, String);

impl Setting {
    fn change(path: &'static str, value: &str) -> Self {
        require_guest();
        let before = std::fs::read_to_string(path).unwrap();
        std::fs::write(path, value).unwrap();
        Self(path, before)
    }
}

impl Drop for Setting {
    fn drop(&mut self) {
        std::fs::write(self.0, &self.1).unwrap();
    }
}
