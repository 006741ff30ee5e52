/* Each worker pushes and pops tasks on its own work-stealing deque, and seldom steals one. The
 * deques' small headers lie side by side. After stjepang/coco#8. */
#include "harness.h"

enum { SLOTS = 256 };

ALIGNED uint64_t slots[THREADS][SLOTS];
ALIGNED struct deque {
    APART int64_t top;
    int64_t bottom;
    uint64_t *tasks;
} deques[THREADS] = {{.tasks = slots[0]}, {.tasks = slots[1]}};

static void push(struct deque *deque, uint64_t task) {
    int64_t bottom = LOAD(deque->bottom);
    if (bottom - LOAD(deque->top) == SLOTS) return;
    STORE(deque->tasks[bottom % SLOTS], task);
    STORE(deque->bottom, bottom + 1);
}

/* This and `steal` return 0 when they get no task. */
static uint64_t pop(struct deque *deque) {
    int64_t last = LOAD(deque->bottom) - 1;
    STORE(deque->bottom, last);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    int64_t top = LOAD(deque->top);
    if (top < last) return LOAD(deque->tasks[last % SLOTS]);
    int won = top == last && REPLACE(deque->top, top, last + 1);
    STORE(deque->bottom, last + 1);
    return won ? LOAD(deque->tasks[last % SLOTS]) : 0;
}

static uint64_t steal(struct deque *deque) {
    int64_t top = LOAD(deque->top);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    if (top >= LOAD(deque->bottom)) return 0;
    uint64_t task = LOAD(deque->tasks[top % SLOTS]);
    return REPLACE(deque->top, top, top + 1) ? task : 0;
}

static uint64_t run_tasks(int id) {
    uint64_t done = 0, state = id;
    for (uint64_t batch = 1; running(); batch++) {
        for (int child = 0; child < 8; child++) push(&deques[id], (state = digest(state, 10)) | 1);
        for (uint64_t task; (task = pop(&deques[id])); done++) state += digest(task, 30);
        uint64_t stolen = batch % 1024 ? 0 : steal(&deques[!id]);
        if (stolen) push(&deques[id], stolen);
    }
    return done;
}

int main(int argc, char **argv) { return run(argv, run_tasks, run_tasks); }
