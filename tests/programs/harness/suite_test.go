// As google.cpp.
package suite

import (
	"os"
	"strconv"
	"testing"
)

var sink uint64

func square(rounds int, step uint64) {
	x := sink
	for i := 0; i < rounds; i++ {
		x = x*x + step
	}
	sink = x
}

//go:noinline
func changed(rounds int) { square(rounds, 1) }

//go:noinline
func steady(rounds int) { square(rounds, 2) }

//go:noinline
func untimed_work(rounds int) { square(rounds, 3) }

func BenchmarkChanged(b *testing.B) {
	effort, _ := strconv.Atoi(os.Getenv("EFFORT"))
	untimed_work(3000000)
	b.ResetTimer()
	for i := 0; i < b.N; i++ {
		changed(effort)
	}
	b.StopTimer()
	untimed_work(10000000)
}

func BenchmarkPaused(b *testing.B) {
	for i := 0; i < b.N; i++ {
		b.StopTimer()
		untimed_work(200000)
		b.StartTimer()
		steady(400000)
	}
}
