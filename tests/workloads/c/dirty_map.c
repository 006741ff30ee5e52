/* Threads write to their own pages of a file cache, and mark each in a map of dirty pages with a
 * plain store. That store does not wait for its line, so later ones wait instead. */
#include "harness.h"

enum { PAGES = 16, PAGE_WORDS = 128 };

ALIGNED uint64_t pages[THREADS][PAGES][PAGE_WORDS];
ALIGNED struct marks {
    APART uint8_t dirty[PAGES];
} marks[THREADS];

__attribute__((noipa)) static void write_word(int id, uint64_t value) {
    pages[id][value >> 60][value >> 40 & (PAGE_WORDS - 1)] = value;
    STORE(marks[id].dirty[value >> 60], 1);
}

static uint64_t write_pages(int id) {
    uint64_t words = 0;
    for (uint64_t value = id; running(); words++) write_word(id, value = digest(value, 3));
    return words;
}

int main(int argc, char **argv) { return run(argv, write_pages, write_pages); }
