/* A waiter spins on a lock, in the line where the holder keeps updating what the lock guards. */
#include "harness.h"

struct ALIGNED ledger {
    uint32_t drawn, called;
    APART uint64_t debit;
    uint64_t credit;
} ledger;

__attribute__((noipa)) static uint64_t post_batch(struct ledger *ledger, uint64_t amount) {
    uint32_t turn = ADD(ledger->drawn, 1);
    while (LOAD(ledger->called) != turn) __builtin_ia32_pause();
    for (int entry = 0; entry < 10; entry++) {
        amount = digest(ledger->debit += amount, 5);
        amount = digest(ledger->credit += amount, 5);
    }
    STORE(ledger->called, turn + 1);
    return amount;
}

static uint64_t post(int id) {
    uint64_t batches = 0;
    for (uint64_t amount = id; running(); batches++) amount = digest(post_batch(&ledger, amount), 20);
    return batches;
}

int main(int argc, char **argv) { return run(argv, post, post); }
