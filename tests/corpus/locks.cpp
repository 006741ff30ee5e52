// Accesses whose own function knows only a lock, an atomic or a container.
#include <atomic>
#include <mutex>
#include <shared_mutex>
#include <vector>

#include "corpus.h"

class Turnstile {
    std::atomic<int> busy{0};

public:
    APART void lock() { while (busy.exchange(1)) {} }
    APART void unlock() { busy.store(0); }
};
struct alignas(64) Cache {
    long size = 0;
    std::mutex guard;
    std::shared_mutex readers;
    Turnstile door;
    std::atomic<long> uses{0};
};
struct Shard { long puts = 0; std::mutex guard; };

std::vector<std::vector<long>> *scratch;
std::mutex *stripes;
volatile int three = 3;

APART void put(Cache &cache) { std::lock_guard<std::mutex> hold(cache.guard); cache.size++; }
APART long get(Cache &cache) {
    cache.readers.lock_shared();
    long size = cache.size;
    cache.readers.unlock_shared();
    return size;
}
APART void pass(Cache *cache) { cache->door.lock(); cache->size++; cache->door.unlock(); three = 3; }
APART void use(Cache &cache) { cache.uses.fetch_add(1); cache.size++; }
APART void put_in(std::vector<Shard> &shards, int i) { Shard &shard = shards[i]; shard.guard.lock(); shard.puts++; }
APART void stripe(int i) { stripes[i].lock(); three = 3; }
APART void append(std::vector<long> &found) { found.push_back(7); }
APART void gather(int i) { append((*scratch)[i]); three = 3; }

int main() {
    auto *cache = new Cache;
    std::vector<Shard> shards(4);
    stripes = new std::mutex[8];
    scratch = new std::vector<std::vector<long>>(4);
    (*scratch)[3].reserve(8);

    LOCK(cache->guard, "Cache.guard@put");
    LOCK(cache->readers, "Cache.readers@get");
    LOCK(cache->door, "Cache.door.busy|Turnstile.busy@pass");
    LOCK(cache->uses, "Cache.uses@use");
    LOCK(shards[3].guard, "Shard.guard@put_in");
    LOCK(stripes[3], "stripes[]@stripe");
    LOCK((*scratch)[3], "scratch[]|vector<long>@append");

    START();
    put(*cache);
    three = three + get(*cache) - 1;
    pass(cache);
    use(*cache);
    put_in(shards, three);
    stripe(three);
    gather(three);
    _exit(0);
}
