// Locks and atomics on Go's heap. See corpus.h.
package main

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"unsafe"
)

type Store struct {
	size    int64
	guard   sync.Mutex
	readers sync.RWMutex
	uses    atomic.Int64
}

var store *Store

//go:noinline
func (s *Store) put() {
	s.guard.Lock()
	s.size++
	s.guard.Unlock()
}

//go:noinline
func (s *Store) replace() {
	s.readers.Lock()
	s.size = 0
	s.readers.Unlock()
	s.size++
}

func (s *Store) use() { s.uses.Add(1) }

//go:noinline
func serve(s *Store) { s.use() }

func list[T any](field *T, name string) {
	fmt.Printf("lock %p %d %s\n", field, unsafe.Sizeof(*field), name)
}

// Only the first thread is stepped.
func init() { runtime.LockOSThread() }

func main() {
	store = new(Store)
	list(&store.guard, "Store.guard@put")
	list(&store.readers, "Store.readers@replace")
	list(&store.uses, "Store.uses@use")
	fmt.Println("start")
	syscall.Tgkill(syscall.Getpid(), syscall.Getpid(), syscall.SIGSTOP)
	store.put()
	store.replace()
	serve(store)
	syscall.Exit(0)
}
