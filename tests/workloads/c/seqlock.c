/* A price is published under a sequence lock, and its reader reads every field. */
#include "harness.h"

struct ALIGNED quote {
    uint64_t sequence, bid, ask;
} quote;

static uint64_t read_quotes(int id) {
    uint64_t quotes = 0, position = id;
    while (running()) {
        uint64_t before = LOAD(quote.sequence), spread = LOAD(quote.ask) - LOAD(quote.bid);
        if (before & 1 || before != LOAD(quote.sequence)) continue;
        position = compute(position + spread, 6);
        quotes++;
    }
    return quotes;
}

static uint64_t publish(int id) {
    for (uint64_t sequence = 0, price = id; running(); sequence += 2) {
        price = compute(price, 60);
        STORE(quote.sequence, sequence + 1);
        STORE(quote.bid, price);
        STORE(quote.ask, price + 1);
        STORE(quote.sequence, sequence + 2);
    }
    return 0;
}

int main(int argc, char **argv) { return run(argv, read_quotes, publish); }
