// Time on the system stack, and under more frames than a copy of the stack holds.
package main

import "runtime"

//go:noinline
func spin() (sum int) {
	for i := 0; i < 100000000; i++ {
		sum += i ^ sum
	}
	return
}

//go:noinline
func descend(depth int) int {
	var frame [512]int
	frame[depth] = depth
	if depth == 0 {
		return spin()
	}
	return descend(depth-1) + frame[depth/2]
}

func main() {
	var kept [][]*int
	for i := 0; i < 20; i++ {
		kept = append(kept, make([]*int, 100000))
		runtime.GC()
	}
	println(descend(40), len(kept))
}
