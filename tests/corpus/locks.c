/* Accesses whose own function knows only a lock, an atomic or a `void *`. */
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

#include "corpus.h"

struct Gate { int shut; };
struct Table {
    long size;
    pthread_mutex_t guard;
    pthread_rwlock_t readers;
    pthread_spinlock_t spin;
    struct Gate gate;
    long uses;
    sem_t room;
};
struct Stripes { long count; pthread_mutex_t stripes[8]; };
struct Pair { long id; pthread_mutex_t in, out; };

pthread_mutex_t registry = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t *buckets;
volatile int three = 3;
int (*volatile indirectly)(pthread_mutex_t *);

/* Nothing in these names says that they are a lock's. */
APART void pass(struct Gate *gate) {
    while (__atomic_exchange_n(&gate->shut, 1, __ATOMIC_ACQUIRE)) PAUSE();
}
APART void reopen(struct Gate *gate) { __atomic_store_n(&gate->shut, 0, __ATOMIC_RELEASE); }
APART void bump(void *counter) { __atomic_fetch_add((long *)counter, 1, __ATOMIC_RELAXED); }

APART void insert(struct Table *table) {
    pthread_mutex_lock(&table->guard);
    table->size++;
    pthread_mutex_unlock(&table->guard);
}
APART long look(struct Table *table) {
    pthread_rwlock_rdlock(&table->readers);
    long size = table->size;
    pthread_rwlock_unlock(&table->readers);
    return size;
}
APART void trim(struct Table *table) {
    pthread_spin_lock(&table->spin);
    table->size--;
    pthread_spin_unlock(&table->spin);
}
APART void grow(struct Table *table) {
    pass(&table->gate);
    table->size *= 2;
    reopen(&table->gate);
    bump(&table->uses);
    sem_post(&table->room);
    three = 3;
}
APART void stripe(struct Stripes *all, int i) {
    pthread_mutex_lock(&all->stripes[i]);
    all->count++;
    pthread_mutex_unlock(&all->stripes[i]);
}
APART void bucket_lock(int i) { pthread_mutex_lock(&buckets[i]); }
APART void fill(int i) { bucket_lock(i); three = i; }
APART void enrol(void) { pthread_mutex_lock(&registry); three = 3; }

/* Each is handed one lock, and takes the one after it. */
APART int next_one(pthread_mutex_t *lock) { return pthread_mutex_lock(lock + 1); }
APART void shifted(struct Pair *pair) { next_one(&pair->in); three = 3; }
APART void shifted_indirectly(struct Pair *pair) { indirectly(&pair->in); three = 3; }
APART void either(struct Pair *pair, int i) { pthread_mutex_lock(i > 2 ? &pair->out : &pair->in); three = 3; }

static void *zeroed(size_t bytes) { return memset(aligned_alloc(64, 512), 0, bytes); }

int main(void) {
    struct Table *table = zeroed(sizeof *table);
    struct Stripes *all = zeroed(sizeof *all);
    struct Pair *pairs[3] = {zeroed(128), zeroed(128), zeroed(128)};
    buckets = zeroed(512);
    indirectly = next_one;
    pthread_spin_init(&table->spin, 0);
    sem_init(&table->room, 0, 0);

    LOCK(table->guard, "Table.guard@insert");
    LOCK(table->readers, "Table.readers@look");
    LOCK(table->spin, "Table.spin@trim");
    LOCK(table->gate, "Table.gate.shut|Gate.shut@grow");
    LOCK(table->uses, "Table.uses@grow");
    LOCK(table->room, "Table.room@grow");
    LOCK(all->stripes[3], "Stripes.stripes[]|Stripes.stripes[3]@stripe");
    LOCK(buckets[3], "buckets[]@fill");
    LOCK(registry, "registry@enrol");
    LOCK(pairs[0]->out, "Pair.out@next_one");
    TRAP(pairs[1]->out, "Pair.out");
    TRAP(pairs[2]->out, "Pair.out");

    START();
    insert(table);
    three = three + look(table) - 1;
    trim(table);
    grow(table);
    stripe(all, three);
    fill(three);
    enrol();
    shifted(pairs[0]);
    shifted_indirectly(pairs[1]);
    either(pairs[2], three);
    _exit(0);
}
