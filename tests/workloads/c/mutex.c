/* Threads take turns at one mutex. With -DWITH_DATA its holder updates the account beside it. */
#include "harness.h"

struct ALIGNED account {
    pthread_mutex_t lock;
    uint64_t balance, deposits;
} account = {.lock = PTHREAD_MUTEX_INITIALIZER};

static uint64_t deposit(int id) {
    uint64_t deposits = 0, amount = id;
    for (; running(); deposits++) {
        amount = compute(amount, 20);
        pthread_mutex_lock(&account.lock);
#ifdef WITH_DATA
        account.balance += amount & 255;
        account.deposits++;
#endif
        pthread_mutex_unlock(&account.lock);
    }
    return deposits;
}

int main(int argc, char **argv) { return run(argv, deposit, deposit); }
