/* A corpus program lists its fields, stops itself, and is then stepped through its accesses.
 * A field's line is "KIND ADDRESS SIZE NAME", where any of several names, parted by |, is true.
 * A lock's name ends with @ and the functions that take it, parted in the same way. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#define LIST(kind, address, size, name) printf(kind " %p %zu %s\n", (void *)(address), (size_t)(size), name)
#define GLOBAL(field, name) LIST("global", &(field), sizeof(field), name)
#define HEAP(field, name) LIST("heap", &(field), sizeof(field), name)
#define LOCK(field, name) LIST("lock", &(field), sizeof(field), name)
/* Code that invites a wrong name. None at all is a fair answer. */
#define TRAP(field, name) LIST("trap", &(field), sizeof(field), name)
#define START() (puts("start"), fflush(stdout), raise(SIGSTOP))
#ifdef __aarch64__
#define PAUSE() __asm__ volatile("yield")
#else
#define PAUSE() __builtin_ia32_pause()
#endif
#define APART __attribute__((noinline))
