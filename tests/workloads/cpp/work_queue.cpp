// Workers push to and pop from one queue under a mutex.
#include "../c/harness.h"

#include <deque>
#include <mutex>

class ALIGNED WorkQueue {
    std::mutex mutex_;
    std::deque<uint64_t> tasks_{1, 2, 3, 4};

  public:
    uint64_t exchange(uint64_t follow_up) {
        std::lock_guard guard(mutex_);
        tasks_.push_back(follow_up);
        uint64_t task = tasks_.front();
        tasks_.pop_front();
        return task;
    }
};

WorkQueue queue;

static uint64_t work(int id) {
    uint64_t tasks = 0, task = id;
    for (; running(); tasks++) task = queue.exchange(compute(task, 200));
    return tasks;
}

int main(int argc, char **argv) { return run(argv, work, work); }
