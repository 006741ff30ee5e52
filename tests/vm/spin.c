/* Two threads count in one line. QEMU interrupts only after a branch, so the loop's branch is on a
 * comparison with the counter, which gives each sample its address. With an argument it is not, as
 * in most programs. */
#include <pthread.h>

_Alignas(64) long counters[8];
static int blindly;

static void *count(void *counter) {
    if (blindly) __asm__ volatile("1: lock incq (%0); nop; jmp 1b" : : "r"(counter) : "memory");
    __asm__ volatile("1: lock incq (%0); cmpq $0, (%0); jne 1b" : : "r"(counter) : "memory");
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t thread;
    blindly = argc > 1;
    pthread_create(&thread, NULL, count, &counters[1]);
    count(&counters[0]);
}
