#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "corpus.h"

struct Config { long limit, last_used; struct Timing { int start, stop; } timing; } config;
struct Stat { long hits, misses; } stats[8];
typedef struct { unsigned ready : 1, busy : 3; long rest; unsigned long wide : 40; } Flags;
Flags flags;
struct Cell { long tag; union { long count; char small; } as; union { int left; short right; }; } cell;
struct Counter { long value; } sent, received;
long requests, grid[4][4];
static _Atomic int errors;
char done[8];

struct Pool { _Atomic long head, tail; pthread_mutex_t lock; long size; struct Stat stat; struct Stat slots[4]; };
struct Node { struct Node *next; long visits; };
struct Worker { int id; struct Pool *pool; long *counts; };
struct Ring { long mask; struct Stat items[]; };
struct Frame { long produced, consumed; };
struct Region { long magic, sequence; };
struct Pool *shared_pool;
volatile int one = 1, three = 3;

APART void touch_globals(int i) {
    static long calls;
    if (i < 0) { GLOBAL(calls, "calls"); return; }
    calls += config.limit;
    config.last_used = calls;
    config.timing.stop++;
    stats[i].hits++;
    flags.wide = calls;
    cell.as.count++;
    cell.left++;
    sent.value++;
    received.value++;
    requests++;
    grid[i][1]++;
    errors++;
    done[i] = 1;
}
APART void set_flag(void) { flags.busy = 2; }

APART void push(struct Pool *pool) { atomic_fetch_add(&pool->head, 1); }
APART void *pop(void *argument) { struct Pool *pool = argument; atomic_fetch_add(&pool->tail, 1); return NULL; }
APART void resize(struct Worker *worker) {
    pthread_mutex_lock(&worker->pool->lock);
    worker->pool->size++;
    pthread_mutex_unlock(&worker->pool->lock);
}
static inline void miss(struct Stat *stat) { stat->misses++; }
APART void through_global(void) { miss(&shared_pool->stat); }
APART void slot(struct Pool *pool, int i) { pool->slots[i].hits++; }
APART void element(struct Stat *array, int i) { array[i].misses++; }
APART void every(struct Stat *array, int count) { for (int i = 0; i < count; i++) ((volatile struct Stat *)array)[i].hits++; }
APART void walk(struct Node *node) { for (; node; node = node->next) node->visits++; }
APART void tally(struct Worker *worker) { worker->counts[worker->id]++; }
APART void enqueue(struct Ring *ring, long i) { ring->items[i & ring->mask].hits++; }
APART void produce(struct Frame *frame) { frame->produced++; }
APART void publish(struct Region *region) { region->sequence++; }
APART struct Frame *pick(struct Frame *frames, int i) { return frames + i * one; }
APART void consume(struct Frame *frames, int i) { pick(frames, i)->consumed++; }

struct Left { long pad, apples; };
struct Right { long pad, pears; };
struct Pair { long first[4], second[4]; };
struct Header { long length; };
struct Entry { long key; struct Node link; };
APART void either(int which, struct Left *left, struct Right *right) { if (which) left->apples += 3; else right->pears += 3; }
APART void choose(int which, struct Frame *frame) { *(which ? &frame->produced : &frame->consumed) += 1; }
APART void previous(struct Pair *pair, long i) { pair->second[i - 1]++; }
APART void side(struct Pair *pair, int which, long i) { (which ? pair->first : pair->second)[i]++; }
APART void payload(struct Header *header, long i) { ((long *)(header + 1))[i] += header->length; }
APART void owner(struct Node *link) { ((struct Entry *)((char *)link - offsetof(struct Entry, link)))->key++; }

#define NEW(type, count) ((type *)calloc(count, sizeof(type)))

int main(void) {
    struct Pool *pool = shared_pool = NEW(struct Pool, 1);
    struct Stat *array = NEW(struct Stat, 8);
    struct Node *second = NEW(struct Node, 1), *first = NEW(struct Node, 1);
    struct Worker worker = { 3, pool, NEW(long, 8) };
    struct Ring *ring = calloc(1, 256);
    struct Frame on_stack = { 0, 0 }, *frames = NEW(struct Frame, 4);
    struct Region *region = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    struct Left *left = NEW(struct Left, 1);
    struct Right *right = NEW(struct Right, 1);
    struct Frame *chosen = NEW(struct Frame, 1);
    struct Pair *pair = NEW(struct Pair, 1);
    struct Header *header = calloc(1, 64);
    struct Entry *entry = NEW(struct Entry, 1);
    first->next = second;
    ring->mask = 7;

    touch_globals(-1);
    GLOBAL(config.limit, "Config.limit");
    GLOBAL(config.last_used, "Config.last_used");
    GLOBAL(config.timing.stop, "Config.timing.stop");
    GLOBAL(stats[3].hits, "stats[3].hits");
    LIST("global", &flags, 1, "Flags.{ready,busy}");
    LIST("global", &flags.rest + 1, 5, "Flags.wide");
    GLOBAL(cell.as.count, "Cell.as.count");
    GLOBAL(cell.left, "Cell.left");
    GLOBAL(sent.value, "sent.value|Counter.value");
    GLOBAL(received.value, "received.value|Counter.value");
    GLOBAL(requests, "requests");
    GLOBAL(grid[3][1], "grid[3][1]");
    GLOBAL(errors, "errors");
    GLOBAL(done[3], "done[3]");
    HEAP(pool->head, "Pool.head");
    HEAP(pool->tail, "Pool.tail");
    HEAP(pool->size, "Pool.size");
    HEAP(pool->stat.misses, "Pool.stat.misses|Stat.misses");
    HEAP(pool->slots[3].hits, "Pool.slots[3].hits|Pool.slots[].hits");
    HEAP(array[3].misses, "Stat.misses");
    HEAP(array[1].hits, "Stat.hits");
    HEAP(second->visits, "Node.visits");
    HEAP(worker.counts[3], "counts[]");
    HEAP(ring->items[3].hits, "Ring.items[].hits|Ring.items[3].hits");
    HEAP(on_stack.produced, "Frame.produced");
    HEAP(region->sequence, "Region.sequence");
    HEAP(frames[3].consumed, "Frame.consumed");
    LIST("trap", &pool->lock, 4, "Pool.lock");
    TRAP(left->apples, "Left.apples");
    TRAP(right->pears, "Right.pears");
    TRAP(chosen->produced, "Frame.produced");
    TRAP(chosen->consumed, "Frame.consumed");
    TRAP(pair->first[1], "Pair.first[]|Pair.first[1]");
    TRAP(pair->second[1], "Pair.second[]|Pair.second[1]");
    TRAP(pair->second[2], "Pair.second[]|Pair.second[2]");
    TRAP(header[2].length, "none");
    TRAP(entry->key, "Entry.key");

    START();
    touch_globals(three);
    set_flag();
    push(pool);
    pop(pool);
    resize(&worker);
    through_global();
    slot(pool, three);
    element(array, three);
    every(array, three);
    walk(first);
    tally(&worker);
    enqueue(ring, three);
    produce(&on_stack);
    publish(region);
    consume(frames, three);
    for (int which = 0; which <= one; which++) {
        either(which, left, right);
        choose(which, chosen);
        side(pair, which, one);
    }
    previous(pair, three);
    payload(header, one);
    owner(&entry->link);
    _exit(0);
}
