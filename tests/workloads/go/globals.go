// The linker packs a global count of ingested rows between two unrelated global settings. One
// goroutine raises the count, and another reads the settings in every search.
// After VictoriaMetrics/VictoriaMetrics#8682.
package main

import "sync/atomic"

type bounds struct{ low, high uint64 }

func (b *bounds) hold(value uint64) bool { return value >= b.low && value < b.high }

// The linker sorts by size and then by name. As written, all three have 16 bytes.
var (
	rowAges  bounds
	rowCount struct {
		_ padding
		atomic.Uint64
		_ padding
	}
	rowSizes bounds
)

//go:noinline
func matches(row uint64) bool {
	age, size := row>>48, row>>32&0xffff
	return rowAges.hold(age) && rowSizes.hold(size)
}

func ingest() (rows uint64) {
	for row := uint64(1); running(); rows++ {
		row = compute(row, 50)
		rowCount.Add(1)
	}
	return rows
}

func search() (rows uint64) {
	for row := uint64(2); running(); rows++ {
		if row = compute(row, 25); matches(row) {
			row++
		}
	}
	return rows
}

func main() {
	rowAges, rowSizes = bounds{16, 65000}, bounds{8, 65000}
	run(func(id int) uint64 { return []func() uint64{ingest, search}[id]() })
}
