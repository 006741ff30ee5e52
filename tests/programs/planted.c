/* Holds a secret in a register, on the stack and on the heap, and never uses one as an address. It
 * jumps past accesses that would, from too far away for the code around a sample to show the jump. */
#include "../workloads/c/harness.h"

/* Half the jumps are mispredicted, so the timer often stops at their target. */
#define JUMP_PAST(accesses, ...)                                                              \
    __asm__ volatile("bt $40, %[random]; jc 1f; jmp 2f; .skip 1024, 0xcc;" accesses "; 1: nop; 2:" \
                     :                                                                        \
                     : [random] "r"(state = compute(state, 1)), __VA_ARGS__                   \
                     : "rax", "cc")

static uint64_t secret(const char *name) { return strtoull(getenv(name), NULL, 0); }

static uint64_t work(int id) {
    uint64_t in_register = secret("IN_REGISTER"), on_stack = secret("ON_STACK"), state = id;
    uint64_t *on_heap = malloc(sizeof *on_heap);
    *on_heap = secret("ON_HEAP");
    while (running()) {
        JUMP_PAST("add (%[value]), %%rax", [value] "r"(in_register));
        JUMP_PAST("mov %[word], %%rax; movzbl (%%rax), %%eax", [word] "m"(on_stack));
        JUMP_PAST("mov %[word], %%rax; movzbl (%%rax), %%eax", [word] "m"(*on_heap));
    }
    return 0;
}

int main(int argc, char **argv) { return run(argv, work, work); }
