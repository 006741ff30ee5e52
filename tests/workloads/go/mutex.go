// Goroutines update one ledger under its mutex.
package main

import "sync"

var ledger struct {
	_ [128]byte
	sync.Mutex
	total, entries uint64
	_              [128]byte
}

func post(id int) (posted uint64) {
	for amount := uint64(id); running(); posted++ {
		amount = compute(amount, 100)
		ledger.Lock()
		ledger.total += amount
		ledger.entries++
		ledger.Unlock()
	}
	return posted
}

func main() { run(post) }
