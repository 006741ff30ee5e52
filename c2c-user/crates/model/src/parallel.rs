//! Shares the work on a large profile's lines among a few threads.

use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

/// Fewer rows take less time than starting a thread would save.
const MIN_ROWS: usize = 2000;
/// The work is bound by memory, so more would gain little.
const MAX_THREADS: usize = 4;

/// Applies `work` to each item, and returns the results in order. `rows` says how many rows the
/// items hold in all, which decides whether threads are worth starting.
pub fn map_in_parallel<'a, T: Sync, U: Send>(
    items: &'a [T],
    rows: usize,
    work: impl Fn(&'a T) -> U + Sync,
) -> Vec<U> {
    map_in_parallel_with(items, rows, || (), |(), item| work(item)).0
}

/// Works as [`map_in_parallel`] does, but gives each thread a state of its own, and returns those
/// too.
pub fn map_in_parallel_with<'a, T: Sync, S: Send, U: Send>(
    items: &'a [T],
    rows: usize,
    new_state: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, &'a T) -> U + Sync,
) -> (Vec<U>, Vec<S>) {
    let cpus = || thread::available_parallelism().map_or(1, usize::from);
    let threads = if rows < MIN_ROWS { 1 } else { cpus().min(MAX_THREADS) };
    let (next, share) = (AtomicUsize::new(0), items.len().div_ceil(16 * threads).max(1));
    let take_shares = || {
        let (mut state, mut done) = (new_state(), Vec::new());
        loop {
            let number = next.fetch_add(1, Relaxed);
            let Some(some) = items.chunks(share).nth(number) else { break (done, state) };
            done.push((number, Vec::from_iter(some.iter().map(|item| work(&mut state, item)))));
        }
    };
    let (done, states): (Vec<_>, Vec<_>) = thread::scope(|scope| {
        // A thread that cannot start leaves its share to the others.
        let start = |_| thread::Builder::new().spawn_scoped(scope, take_shares).ok();
        let helpers: Vec<_> = (1..threads).filter_map(start).collect();
        let joined = helpers.into_iter().map(|it| it.join().unwrap_or_else(|it| resume_unwind(it)));
        [take_shares()].into_iter().chain(joined).unzip()
    });
    let mut shares: Vec<_> = done.into_iter().flatten().collect();
    shares.sort_unstable_by_key(|(number, _)| *number);
    (shares.into_iter().flat_map(|(_, results)| results).collect(), states)
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_item_is_done_once_and_results_keep_their_order() {
        for count in [0, 1, 33, 10_000] {
            let items: Vec<u64> = (0..count).collect();
            let work = |sum: &mut u64, item: &u64| (*sum += item, 2 * item).1;
            let (results, sums) = super::map_in_parallel_with(&items, usize::MAX, || 0, work);
            assert!(results.into_iter().eq(items.iter().map(|item| 2 * item)));
            assert_eq!(sums.iter().sum::<u64>(), items.iter().sum::<u64>());
        }
    }
}
