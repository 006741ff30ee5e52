/* Two threads falsely share a line, and each holds TAKEN debug registers, as under a debugger. */
#include "../workloads/c/harness.h"
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>

struct ALIGNED {
    uint64_t slots[2];
} tally;

static uint64_t count(int id) {
    static uint64_t ALIGNED idle[4];
    for (int i = 0; i < TAKEN; i++) {
        struct perf_event_attr watch = {
            .type = PERF_TYPE_BREAKPOINT, .size = sizeof watch, .bp_type = HW_BREAKPOINT_W,
            .bp_addr = (uintptr_t)&idle[i], .bp_len = 8, .exclude_kernel = 1,
        };
        while (syscall(SYS_perf_event_open, &watch, 0, -1, -1, 0) < 0) usleep(100);
    }
    while (running()) ADD(tally.slots[id], 1);
    return tally.slots[id];
}

int main(int argc, char **argv) { return run(argv, count, count); }
