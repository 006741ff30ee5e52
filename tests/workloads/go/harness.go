// What the Go workloads share. Each runs for as many seconds as its argument says and prints its
// rate of useful work. It is built with packed.go, or with padded.go for its twin.
package main

import (
	"fmt"
	"os"
	"strconv"
	"sync/atomic"
	"time"
)

var harness struct {
	_       [128]byte
	stopped atomic.Bool
	_       [128]byte
}

func running() bool { return !harness.stopped.Load() }

// compute stands for computation: a few nanoseconds a round, all in registers.
//
//go:noinline
func compute(state uint64, rounds int) uint64 {
	for i := 0; i < rounds; i++ {
		state = (state^state>>29)*0xbf58476d1ce4e5b9 + 1
	}
	return state
}

// idle keeps a busy goroutine's record apart from the next. The runtime puts them side by side, and
// two busy neighbours falsely share a line.
func idle() { select {} }

// run gives each of two goroutines to work, which returns its useful operations.
func run(work func(id int) uint64) {
	seconds, err := strconv.ParseFloat(os.Args[1], 64)
	if err != nil {
		panic(err)
	}
	start, done := time.Now(), make(chan uint64)
	for id := 0; id < 2; id++ {
		go idle()
		go func(id int) { done <- work(id) }(id)
		go idle()
	}
	time.Sleep(time.Duration(seconds * float64(time.Second)))
	harness.stopped.Store(true)
	fmt.Printf("%.0f operations/s\n", float64(<-done+<-done)/time.Since(start).Seconds())
}
