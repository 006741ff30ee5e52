/* Locks as servers have them: on the heap, taken through libc, and with no frame pointers. With
 * -DTWO there is a second one, and with -DCOUNTERS there is false sharing in a leaf instead. */
#include "../workloads/c/harness.h"

#define FUNCTION __attribute__((noipa))

struct table {
    pthread_mutex_t lock;
    ALIGNED long rows;
};

struct log {
    pthread_mutex_t guard;
    ALIGNED long lines;
};

static ALIGNED struct table *table;
static struct log *log_file;
static ALIGNED long counters[16];

FUNCTION void table_insert(struct table *table) {
    pthread_mutex_lock(&table->lock);
    pthread_mutex_unlock(&table->lock);
    __asm__ volatile("");
}

FUNCTION void log_append(struct log *log) {
    pthread_mutex_lock(&log->guard);
    pthread_mutex_unlock(&log->guard);
    __asm__ volatile("");
}

FUNCTION void count(int id) { ADD(counters[id], 1); }

FUNCTION void handle_request(int id) {
    volatile char password[] = "correct horse battery staple";
#ifdef COUNTERS
    count(id);
#else
    table_insert(table);
#endif
#ifdef TWO
    log_append(log_file);
#endif
    (void)password[0];
}

FUNCTION uint64_t serve(int id) {
    uint64_t served = 0;
    for (; running(); served++) handle_request(id);
    return served;
}

int main(int argc, char **argv) {
    table = memset(aligned_alloc(128, sizeof *table), 0, sizeof *table);
    log_file = memset(aligned_alloc(128, sizeof *log_file), 0, sizeof *log_file);
    return run(argv, serve, serve);
}
