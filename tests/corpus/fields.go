// See corpus.h for what a corpus program prints. This one is not stepped: it has only globals.
package main

import (
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"
	"unsafe"
)

type Config struct {
	limit    int64
	lastUsed atomic.Int64
	guard    sync.Mutex
	timing   struct{ start, stop int32 }
}

type Stat struct{ hits, misses uint64 }

var (
	config   Config
	stats    [8]Stat
	requests int64
)

func list[T any](field *T, name string) {
	fmt.Printf("global %p %d %s\n", field, unsafe.Sizeof(*field), name)
}

func main() {
	list(&config.limit, "Config.limit")
	list(&config.lastUsed, "Config.lastUsed")
	list(&config.guard, "Config.guard")
	list(&config.timing.stop, "Config.timing.stop")
	list(&stats[3].hits, "stats[3].hits")
	list(&requests, "requests")
	fmt.Println("start")
	syscall.Kill(syscall.Getpid(), syscall.SIGSTOP)
}
