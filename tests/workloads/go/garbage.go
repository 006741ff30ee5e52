// Goroutines build and drop trees of their own, so that the collector recycles memory between them.
package main

type tree struct{ left, right *tree }

func grow(depth int) *tree {
	if depth == 0 {
		return nil
	}
	return &tree{grow(depth - 1), grow(depth - 1)}
}

func (t *tree) size() uint64 {
	if t == nil {
		return 0
	}
	return 1 + t.left.size() + t.right.size()
}

func build(int) (nodes uint64) {
	for running() {
		nodes += grow(12).size()
	}
	return nodes
}

func main() { run(build) }
