#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "corpus.h"

namespace app {

struct Empty {};
struct Base : Empty { long id = 0; std::atomic<long> uses{0}; };
struct Named { std::string name; long renames = 0; };
class Session : public Base, public Named {
public:
    virtual ~Session() = default;
    APART void touch() { last_seen++; }
    APART void use() { uses.fetch_add(1, std::memory_order_relaxed); }
    APART void rename() { renames++; }
    long last_seen = 0;
    static long created;
};
long Session::created;

template <typename T> struct Queue {
    std::atomic<T> head{0}, tail{0};
    std::mutex guard;
    T depth = 0;
    std::array<std::atomic<T>, 4> lanes{};
};
struct Shard { long gets = 0, puts = 0; };
struct Cache { std::vector<Shard> shards{4}; std::unique_ptr<Shard> total = std::make_unique<Shard>(); };

Session session;
Queue<int> queue;
std::array<Shard, 4> shards;
std::atomic<bool> stopping;
volatile int three = 3;

APART void touch_globals(int i) {
    Session::created++;
    session.uses++;
    session.renames += 2;
    queue.tail.store(i);
    queue.lanes[i]++;
    shards[i].puts++;
    stopping = true;
}

APART void push(Queue<long> &queue) { queue.head.fetch_add(1); }
APART long peek(const std::shared_ptr<Queue<long>> &queue) { return queue->tail.load(std::memory_order_acquire); }
APART void deepen(Queue<long> *queue) { std::lock_guard<std::mutex> hold(queue->guard); queue->depth++; }
APART void lane(Queue<long> &queue, int i) { queue.lanes[i].fetch_add(1); }
APART void get(Cache &cache, int i) { cache.shards[i].gets++; }
APART void put_all(Cache &cache) { for (auto &shard : cache.shards) shard.puts += three; }
APART void sum(Cache &cache) { cache.total->puts++; }
template <typename Work> APART void run(Work work) { work(); }

}

int main() {
    using namespace app;
    auto *user = new Session;
    auto jobs = std::make_shared<Queue<long>>();
    auto *cache = new Cache;
    auto *captured = new Shard;

    GLOBAL(Session::created, "created");
    GLOBAL(session.uses, "Session.uses");
    GLOBAL(session.renames, "Session.renames");
    GLOBAL(queue.tail, "Queue<int>.tail");
    GLOBAL(queue.lanes[3], "Queue<int>.lanes[3]");
    GLOBAL(shards[3].puts, "shards[3].puts");
    GLOBAL(stopping, "stopping");
    HEAP(user->last_seen, "Session.last_seen");
    HEAP(user->uses, "Session.uses|Base.uses");
    HEAP(user->renames, "Session.renames|Named.renames");
    HEAP(jobs->head, "Queue<long>.head");
    HEAP(jobs->tail, "Queue<long>.tail");
    HEAP(jobs->depth, "Queue<long>.depth");
    HEAP(jobs->lanes[3], "Queue<long>.lanes[]|Queue<long>.lanes[3]");
    HEAP(cache->shards[3].gets, "Shard.gets");
    HEAP(cache->shards[1].puts, "Shard.puts");
    HEAP(cache->total->puts, "Shard.puts");
    HEAP(captured->gets, "Shard.gets");
    LIST("trap", &jobs->guard, 4, "Queue<long>.guard");

    START();
    touch_globals(three);
    user->touch();
    user->use();
    user->rename();
    push(*jobs);
    three = three + peek(jobs);
    deepen(jobs.get());
    lane(*jobs, three);
    get(*cache, three);
    put_all(*cache);
    sum(*cache);
    run([&] { captured->gets++; });
    _exit(0);
}
