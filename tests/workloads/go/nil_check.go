// A padded shard for each goroutine. But each call checks its receiver for nil, with a load of the
// first shard's bytes whose value is never used. The twin pads the start of the struct too.
package main

import "sync/atomic"

type meter struct {
	_      padding
	shards [2]struct {
		events atomic.Uint64
		_      [120]byte
	}
}

//go:noinline
func (m *meter) mark(shard int) { m.shards[shard].events.Add(1) }

var requests = new(meter)

func serve(id int) (served uint64) {
	for state := uint64(id); running(); served++ {
		state = compute(state, 4)
		requests.mark(id)
	}
	return served
}

func main() { run(serve) }
