package main

import (
	"fmt"
	"slices"
)

type class int

const (
	integers class = iota
	vectors
	masks
	classes
)

type lifetime struct {
	class       class
	first, last int
	physical    int
}

// allocator assigns registers by linear scan. A routine is generated twice: the first run records
// when each virtual register is mentioned, and the second sees the assignment. Nothing is ever
// spilled, so a routine that needs more registers than its tier has fails to generate.
type allocator struct {
	lifetimes []lifetime
	labels    map[string]int
	issued    int
	clock     int
	assigned  bool
}

func newAllocator() *allocator { return &allocator{labels: map[string]int{}} }

func (a *allocator) fresh(c class) int {
	if !a.assigned {
		a.lifetimes = append(a.lifetimes, lifetime{class: c})
	}
	a.issued++
	return a.issued
}

func (a *allocator) newInt() Int { return Int(a.fresh(integers)) }
func (a *allocator) newVec() Vec { return Vec(a.fresh(vectors)) }

// use mentions a virtual register, and returns its number within its class.
func (a *allocator) use(id int) int {
	life := &a.lifetimes[id-1]
	if !a.assigned {
		a.clock++
		life.last = a.clock
		if life.first == 0 {
			life.first = a.clock
		}
	}
	return life.physical
}

func (a *allocator) label(name string) { a.labels[name] = a.clock }

// jump keeps whatever enters a loop alive until the jump that closes it.
func (a *allocator) jump(name string) {
	head, backward := a.labels[name]
	if a.assigned || !backward {
		return
	}
	for i := range a.lifetimes {
		if life := &a.lifetimes[i]; life.first <= head && life.last > head {
			life.last = a.clock
		}
	}
}

func (a *allocator) assign(available [classes]int) error {
	var order []*lifetime
	for i := range a.lifetimes {
		if a.lifetimes[i].first > 0 {
			order = append(order, &a.lifetimes[i])
		}
	}
	slices.SortFunc(order, func(x, y *lifetime) int { return x.first - y.first })
	var busyUntil [classes][]int
	for c, count := range available {
		busyUntil[c] = make([]int, count)
	}
	for _, life := range order {
		busy := busyUntil[life.class]
		life.physical = slices.IndexFunc(busy, func(until int) bool { return until < life.first })
		if life.physical < 0 {
			return fmt.Errorf("needs more than %d %s registers", len(busy), [...]string{"integer", "vector", "mask"}[life.class])
		}
		busy[life.physical] = life.last
	}
	a.assigned, a.issued = true, 0
	return nil
}
