//! Accesses whose own function, unoptimised, knows only a lock or an atomic. See corpus.h.

use std::hint::black_box;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, RwLock};

#[derive(Default)]
struct Pool {
    jobs: Mutex<()>,
    limits: RwLock<()>,
    ticket: AtomicU64,
}

#[inline(never)]
fn submit(pool: &Pool) {
    black_box(pool.jobs.lock().is_ok());
}

#[inline(never)]
fn consult(pool: &Pool) {
    black_box(pool.limits.read().is_ok());
}

#[inline(never)]
fn claim(pool: &Pool) {
    black_box(pool.ticket.compare_exchange(0, 1, Relaxed, Relaxed).is_ok());
}

#[inline(never)]
fn tally(shards: &[Mutex<u64>], i: usize) {
    *shards[i].lock().unwrap() += 1;
}

#[inline(never)]
fn run(work: &dyn Fn()) {
    work();
}

fn list<T>(field: &T, name: &str) {
    println!("lock {field:p} {} {name}", size_of::<T>());
}

unsafe extern "C" {
    safe fn raise(signal: i32) -> i32;
    safe fn _exit(status: i32) -> !;
}

fn main() {
    const SIGSTOP: i32 = 19;
    let pool = black_box(Box::<Pool>::default());
    let shards: Vec<Mutex<u64>> = black_box((0..4).map(Mutex::new).collect());
    let counter = AtomicU64::new(0);

    list(&pool.jobs, "Pool.jobs|Mutex<()>@submit");
    list(&pool.limits, "Pool.limits|RwLock<()>@consult");
    list(&pool.ticket, "Pool.ticket@claim");
    list(&shards[3], "shards[]|Mutex<u64>@tally");
    list(&counter, "counter@{{closure}}|{closure#1}");

    println!("start");
    raise(SIGSTOP);
    submit(&pool);
    consult(&pool);
    claim(&pool);
    tally(&shards, black_box(3));
    run(black_box(&|| _ = black_box(counter.fetch_add(1, Relaxed))));
    _exit(0);
}
