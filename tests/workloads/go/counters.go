// A server's statistics, with an element for each worker.
package main

import "sync/atomic"

type workerStats struct {
	_        padding
	requests atomic.Uint64
}

var stats = make([]workerStats, 8)

func serve(id int) uint64 {
	mine := &stats[id]
	for state := uint64(id); running(); {
		state = compute(state, 4)
		mine.requests.Add(1)
	}
	return mine.requests.Load()
}

func main() { run(serve) }
