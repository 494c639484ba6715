// Counts the distinct visitors in a made-up log. -DFIXED builds the faster version.
#include <algorithm>
#include <cstdio>
#include <string>
#include <unordered_set>
#include <vector>

static size_t count_visitors(const std::vector<std::string> &log)
{
#ifndef FIXED
	std::vector<std::string> seen;
	for (const auto &visitor : log)
		if (std::find(seen.begin(), seen.end(), visitor) == seen.end())
			seen.push_back(visitor);
#else
	std::unordered_set<std::string> seen(log.begin(), log.end());
#endif
	return seen.size();
}

int main()
{
	std::vector<std::string> log;
	for (long i = 0; i < 100000; i++)
		log.push_back("visitor-" + std::to_string(10000 + i * 7919 % 3001));
	std::printf("%zu\n", count_visitors(log));
}
