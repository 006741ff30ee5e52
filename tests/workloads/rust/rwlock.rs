//! Two readers of one `RwLock`, whose count of readers they both write.

mod harness;

use std::sync::RwLock;

static ROUTES: harness::Aligned<RwLock<Vec<u64>>> = harness::Aligned(RwLock::new(Vec::new()));

fn resolve() -> u64 {
    let mut name = 0;
    harness::repeat(|| {
        let _reading = ROUTES.0.read().unwrap();
        name = harness::compute(name, 10);
    })
}

fn main() {
    harness::run(&[&resolve, &resolve]);
}
