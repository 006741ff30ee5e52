/* Two threads count in one line. QEMU interrupts only after a branch, so the loop's branch is on a
 * comparison with the counter, which gives each sample its address. */
#include <pthread.h>

_Alignas(64) long counters[8];

static void *count(void *counter) {
    __asm__ volatile("1: lock incq (%0); cmpq $0, (%0); jne 1b" : : "r"(counter) : "memory");
    return NULL;
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, count, &counters[1]);
    count(&counters[0]);
}
