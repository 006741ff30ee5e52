/* A server forks its workers, and each starts threads. So all have `traffic` at one address, in
 * memory of their own, and in each only one thread uses it. */
#include "harness.h"
#include <sys/wait.h>

enum { WORKERS = 3 };

struct ALIGNED traffic {
    uint64_t by_worker[WORKERS];
} traffic;
static ALIGNED int worker;

static uint64_t accept_requests(int id) {
    while (running()) ADD(traffic.by_worker[worker], 1);
    return traffic.by_worker[worker];
}

static uint64_t handle_requests(int id) {
    ALIGNED uint64_t handled = 0;
    while (running()) ADD(handled, 1);
    return handled;
}

int main(int argc, char **argv) {
    while (worker < WORKERS - 1 && fork()) worker++;
    double rate = measure(seconds(argv), THREADS, accept_requests, handle_requests);
    while (wait(NULL) > 0) {}
    return worker == WORKERS - 1 ? report(rate) : 0;
}
