/* Records as they are sent over the wire, with no padding. The first one's checksum lies across
 * two lines, and the second of those holds the next record's sequence number. No access here is
 * atomic: that would be a split lock, which stalls the whole machine. */
#include "harness.h"

ALIGNED struct __attribute__((packed)) record {
    uint32_t sequence;
#ifdef PADDED
    char payload[116];
#else
    char payload[58];
#endif
    uint64_t checksum;
} records[THREADS];

__attribute__((noipa)) static uint64_t number(struct record *record) { return ++record->sequence; }

__attribute__((noipa)) static uint64_t seal(struct record *record, uint64_t word) {
    return record->checksum ^= word;
}

static uint64_t send_records(int id) {
    uint64_t sent = 0;
    for (uint64_t word = id; running(); sent++) {
        word = digest(word + number(&records[id]), 10);
        word = digest(seal(&records[id], word), 10);
    }
    return sent;
}

int main(int argc, char **argv) { return run(argv, send_records, send_records); }
