// A sharded map. Each goroutine keeps to its own shards, whose mutexes lie side by side.
package main

import "sync"

type shard struct {
	_ padding
	sync.Mutex
	items map[uint64]uint64
}

var shards = make([]shard, 4)

func store(id int) (stored uint64) {
	for i := id; i < len(shards); i += 2 {
		// Room enough that one shard's buckets are not beside another's.
		shards[i].items = make(map[uint64]uint64, 256)
	}
	for key := uint64(id); running(); stored++ {
		key = compute(key, 4)
		shard := &shards[int(key>>63)*2+id]
		shard.Lock()
		key += shard.items[key>>32&63]
		shard.Unlock()
	}
	return stored
}

func main() { run(store) }
