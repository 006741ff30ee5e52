/* Each worker's record is exactly one line long, but the allocator's header shifts the array by 16
 * bytes. So one record's end shares a line with the next one's start.
 * After microsoft/ebpf-for-windows#458. */
#include "harness.h"

struct record {
    APART uint64_t epoch;
    uint64_t depth;
    char name[32];
    uint64_t retired, retired_bytes;
};
_Static_assert(sizeof(struct record) % 64 == 0, "a record is a whole number of lines long");

struct block {
    uint64_t size, tag;
    struct record records[THREADS];
};

static struct ALIGNED { struct block *block; } runtime;

__attribute__((noipa)) static void enter(struct record *self, uint64_t epoch) {
    if (!self->depth++) self->epoch = epoch;
}

__attribute__((noipa)) static void leave(struct record *self) { self->depth--; }

__attribute__((noipa)) static void retire(struct record *self, uint64_t bytes) {
    self->retired++;
    self->retired_bytes += bytes;
}

static uint64_t filter(int id) {
    struct record *self = &runtime.block->records[id];
    uint64_t packets = 0;
    for (uint64_t packet = id; running(); packets++) {
        enter(self, packets >> 10);
        packet = digest(packet, 25);
        if (packet >> 62) retire(self, packet >> 32 & 1023);
        leave(self);
    }
    return packets;
}

int main(int argc, char **argv) {
    size_t size = (sizeof(struct block) + 127) / 128 * 128;
    runtime.block = aligned_alloc(128, size);
    *runtime.block = (struct block){.size = size};
    return run(argv, filter, filter);
}
