// A single-producer, single-consumer ring. Each side caches the other's index so as to leave its
// line alone, which is in vain while all four indices share one.
#include "../c/harness.h"

#include <array>
#include <atomic>
#include <optional>

template <typename T, size_t Capacity>
class Ring {
  public:
    bool push(T value) {
        size_t tail = tail_.load(std::memory_order_relaxed);
        if (tail - known_head_ == Capacity) known_head_ = head_.load(std::memory_order_acquire);
        if (tail - known_head_ == Capacity) return false;
        slots_[tail % Capacity] = value;
        tail_.store(tail + 1, std::memory_order_release);
        return true;
    }

    std::optional<T> pop() {
        size_t head = head_.load(std::memory_order_relaxed);
        if (head == known_tail_) known_tail_ = tail_.load(std::memory_order_acquire);
        if (head == known_tail_) return std::nullopt;
        T value = slots_[head % Capacity];
        head_.store(head + 1, std::memory_order_release);
        return value;
    }

  private:
    ALIGNED std::atomic<size_t> tail_{0};
    size_t known_head_ = 0;
    APART std::atomic<size_t> head_{0};
    size_t known_tail_ = 0;
    ALIGNED std::array<T, Capacity> slots_{};
};

Ring<uint32_t, 65536> orders;

// A side that finds nothing to do backs off, which keeps the two apart in the ring.
static uint64_t produce(int id) {
    for (uint64_t order = id; running();) order = compute(order, orders.push(order) ? 1 : 5000);
    return 0;
}

static uint64_t consume(int id) {
    uint64_t consumed = 0, book = id;
    while (running()) {
        auto order = orders.pop();
        book = compute(book + order.value_or(0), order ? 1 : 5000);
        consumed += order.has_value();
    }
    return consumed;
}

int main(int argc, char **argv) { return run(argv, produce, consume); }
