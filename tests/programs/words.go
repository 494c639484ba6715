// Counts and sorts words, as many times as its argument says.
package main

import (
	"fmt"
	"os"
	"sort"
	"strconv"
	"strings"
)

func rank(seed int) int {
	counts := map[string]int{}
	var words []string
	for i := 0; i < 20000; i++ {
		word := strings.ToUpper(strconv.FormatInt(int64(i*7919+seed), 16))
		words = append(words, word)
		counts[word]++
	}
	sort.Slice(words, func(a, b int) bool { return words[a] < words[b] })
	return len(counts)
}

func main() {
	rounds, _ := strconv.Atoi(os.Args[1])
	for round := 0; round < rounds; round++ {
		fmt.Println(rank(round))
	}
}
