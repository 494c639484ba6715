// Counts and sorts words, as many times as its argument says.
#include <algorithm>
#include <cstdio>
#include <map>
#include <string>
#include <vector>

__attribute__((noinline)) static size_t rank(unsigned seed)
{
	std::map<std::string, int> counts;
	std::vector<unsigned> numbers;
	for (int i = 0; i < 20000; i++) {
		numbers.push_back(seed = seed * 1664525 + 1013904223);
		counts["a word too long to be kept inline " + std::to_string(seed >> 20)]++; // count
	}
	std::sort(numbers.begin(), numbers.end(), [](unsigned a, unsigned b) {
		return a % 1009 < b % 1009; // compare
	});
	return counts.size() + numbers[0];
}

int main(int, char **argv)
{
	for (int round = std::stoi(argv[1]); round; round--)
		std::printf("%zu\n", rank(round));
}
