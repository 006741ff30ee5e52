//! Which threads or CPUs a visit watches.

use c2c_model::{WatchPlace, Watched};
use rustc_hash::FxHashSet;

use super::suspect::User;

/// The most threads or CPUs that one window watches.
const MAX_PLACES: usize = 16;

/// Where to set watchpoints, and the chance that this takes in a thread that shares the line.
/// None are needed unless two threads and two CPUs are in play.
pub fn places(users: &[User]) -> (Vec<WatchPlace>, f64) {
    let distinct = |on: fn(&User) -> Watched| {
        let mut seen = FxHashSet::default();
        let places = users.iter().map(|user| (on(user), user));
        places.filter(|(place, _)| seen.insert(*place)).collect::<Vec<_>>()
    };
    let (threads, cpus) =
        (distinct(|user| Watched::Thread(user.tid)), distinct(|user| Watched::Cpu(user.cpu)));
    if threads.len() < 2 || cpus.len() < 2 {
        return (Vec::new(), 1.0);
    }
    // Watchpoints on threads disturb nothing else. With more threads than CPUs there is no telling
    // which will run, so the CPUs are watched instead.
    let one_address = users.windows(2).all(|pair| pair[0].line == pair[1].line);
    let mut chosen = if threads.len() > cpus.len() && one_address { cpus } else { threads };
    let others = chosen.len() - 1;
    chosen.truncate(MAX_PLACES);
    let has_partner = chosen.iter().skip(1).any(|(_, user)| user.known);
    let coverage = if has_partner { 1.0 } else { (chosen.len() - 1) as f64 / others as f64 };
    let place =
        |(watched, user): (Watched, &User)| WatchPlace { watched, cpu: user.cpu, line: user.line };
    (chosen.into_iter().map(place).collect(), coverage)
}
