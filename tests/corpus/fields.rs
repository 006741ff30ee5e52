//! See corpus.h for what a corpus program prints.

use std::cell::UnsafeCell;
use std::hint::black_box;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};

#[derive(Default)]
struct Pool {
    head: AtomicU64,
    tail: AtomicU64,
    limit: u64,
    scratch: UnsafeCell<u64>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    taken: u64,
    returned: u64,
}

#[derive(Default)]
struct Slot {
    hits: u64,
    misses: u64,
    evictions: u64,
}

struct Stat {
    hits: AtomicU64,
    misses: AtomicU32,
}

struct Ticket(AtomicU64);

struct Table {
    slots: Vec<Slot>,
    spare: Option<Box<State>>,
}

static STATS: [Stat; 4] = [const { Stat { hits: AtomicU64::new(0), misses: AtomicU32::new(0) } }; 4];
static TOTAL: Stat = Stat { hits: AtomicU64::new(0), misses: AtomicU32::new(0) };
static STOP: AtomicBool = AtomicBool::new(false);
static NEXT: Ticket = Ticket(AtomicU64::new(0));
static STATE: Mutex<State> = Mutex::new(State { taken: 0, returned: 0 });
static LATE: OnceLock<Stat> = OnceLock::new();

#[inline(never)]
fn touch_globals(i: usize) {
    STATS[i].hits.fetch_add(1, Relaxed);
    TOTAL.misses.fetch_add(1, Relaxed);
    STOP.store(true, Release);
    NEXT.0.fetch_add(1, Relaxed);
    STATE.lock().unwrap().returned += 1;
    LATE.get().unwrap().hits.fetch_add(1, Relaxed);
}

impl Pool {
    #[inline(never)]
    fn push(&self) {
        self.head.fetch_add(1, Relaxed);
    }

    #[inline(never)]
    fn take(&self) {
        self.state.lock().unwrap().taken += 1;
    }

    #[inline(never)]
    fn scribble(&self) {
        unsafe { *self.scratch.get() += 1 };
    }
}

#[inline(never)]
fn peek(pool: &Arc<Pool>) -> u64 {
    pool.tail.load(Acquire) + pool.limit
}

#[inline(never)]
fn hit(table: &mut Table, i: usize) {
    table.slots[i].hits += 1;
}

#[inline(never)]
fn miss_all(slots: &mut [Slot]) {
    for slot in slots {
        slot.misses += black_box(1);
    }
}

#[inline(never)]
fn give_back(table: &mut Table) {
    if let Some(spare) = &mut table.spare {
        spare.returned += 1;
    }
}

#[inline(never)]
fn run(mut work: impl FnMut()) {
    work();
}

fn list<T>(kind: &str, field: *const T, name: &str) {
    println!("{kind} {field:p} {} {name}", size_of::<T>());
}

unsafe extern "C" {
    safe fn raise(signal: i32) -> i32;
    safe fn _exit(status: i32) -> !;
}

fn main() {
    const SIGSTOP: i32 = 19;
    let pool = black_box(Arc::new(Pool::default()));
    let slots = (0..4).map(|_| Slot::default()).collect();
    let mut table = black_box(Table { slots, spare: Some(Box::default()) });
    let mut moved = black_box(Box::<Slot>::default());
    let late = LATE.get_or_init(|| Stat { hits: 0.into(), misses: 0.into() });

    list("global", &STATS[3].hits, "STATS[3].hits");
    list("global", &TOTAL.misses, "Stat.misses");
    list("global", &STOP, "STOP");
    list("global", &NEXT.0, "Ticket.0");
    list("global", &STATE.lock().unwrap().returned, "State.returned");
    list("global", &late.hits, "Stat.hits");
    list("heap", &pool.head, "Pool.head");
    list("heap", &pool.tail, "Pool.tail");
    list("heap", &pool.limit, "Pool.limit");
    list("heap", &pool.scratch, "Pool.scratch");
    list("heap", &pool.state.lock().unwrap().taken, "Pool.state.taken|State.taken");
    list("heap", &table.slots[3].hits, "Slot.hits");
    list("heap", &table.slots[1].misses, "Slot.misses");
    list("heap", &table.spare.as_ref().unwrap().returned, "State.returned");
    list("heap", &moved.evictions, "Slot.evictions");
    list("trap", Arc::as_ptr(&pool).cast::<u64>().wrapping_sub(2), "Arc<Pool>.strong");

    println!("start");
    raise(SIGSTOP);
    touch_globals(black_box(3));
    pool.push();
    pool.take();
    pool.scribble();
    black_box(peek(black_box(&pool)));
    hit(black_box(&mut table), black_box(3));
    miss_all(black_box(&mut table.slots));
    give_back(black_box(&mut table));
    run(black_box(move || black_box(&mut moved).evictions += 1));
    black_box(Arc::clone(black_box(&pool)));
    _exit(0);
}
