// An index hands out row keys from a counter beside its vtable pointer. Each transaction takes one
// key and then makes several virtual calls on the index. After readablesystems/sto#9.
#include "../c/harness.h"

#include <atomic>
#include <memory>

struct Participant {
    virtual ~Participant() = default;
    virtual uint64_t lock(uint64_t row) = 0;
    virtual uint64_t validate(uint64_t row) = 0;
    virtual uint64_t install(uint64_t row) = 0;
};

class ALIGNED Index : public Participant {
  public:
    uint64_t new_key() { return next_key_.fetch_add(1, std::memory_order_relaxed); }
    uint64_t lock(uint64_t row) override { return digest(row, 15); }
    uint64_t validate(uint64_t row) override { return digest(row, 25); }
    uint64_t install(uint64_t row) override { return digest(row, 20); }

  private:
    APART std::atomic<uint64_t> next_key_{0};
};

static struct ALIGNED { std::unique_ptr<Index> bids; } database;

__attribute__((noipa)) static uint64_t commit(Participant &table, uint64_t row) {
    return table.install(table.validate(table.lock(row)));
}

static uint64_t transact(int id) {
    Index &bids = *database.bids;
    uint64_t transactions = 0;
    for (uint64_t row = id; running(); transactions++) {
        row = digest(row + bids.new_key(), 30);
        for (int item = 0; item < 2; item++) row = commit(bids, row);
    }
    return transactions;
}

int main(int argc, char **argv) {
    database.bids = std::make_unique<Index>();
    return run(argv, transact, transact);
}
