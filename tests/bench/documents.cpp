/*
 * An allocation-heavy program: each thread builds, copies, prints and drops trees of maps and
 * strings, and does little else. Usage: documents THREADS ROUNDS. Prints its own CPU time.
 *
 * Sizes are few, and all threads have the same stacks, to be fair to heaptrack 1.4. It hashes each
 * pair of size and stack weakly: many pairs slow it, and a run of 4,096 collisions makes it double
 * its table until memory ends.
 */
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <map>
#include <random>
#include <string>
#include <thread>
#include <vector>

struct Node {
	std::string text;
	std::vector<Node> items;
	std::map<std::string, std::string> attributes;
};

static std::string word(std::minstd_rand &random)
{
	return std::string(16 + random() % 4 * 16, 'a' + random() % 26);
}

static Node grow(std::minstd_rand &random, int depth)
{
	Node node{ word(random) };

	for (int i = random() % 4; i > 0; i--)
		node.attributes[word(random)] = word(random);
	for (int i = depth ? 1 + random() % 3 : 0; i > 0; i--)
		node.items.push_back(grow(random, depth - 1));
	return node;
}

static std::string print(const Node &node)
{
	std::string text = "<element    name" + node.text;

	for (const auto &[name, value] : node.attributes)
		text += "       attribute" + name + "          equals" + value;
	for (const Node &item : node.items)
		text += print(item).substr(0, 192);
	return text + "   end    </end>";
}

static void edit(int seed, int rounds)
{
	std::minstd_rand random(seed);
	std::vector<Node> recent(16);

	for (int round = 0; round < rounds; round++) {
		Node document = grow(random, 8);

		document.text = print(document);
		recent[round % recent.size()] = Node(document);
	}
}

int main(int argc, char **argv)
{
	std::vector<std::thread> threads;

	for (int i = 0; i < atoi(argv[1]); i++)
		threads.emplace_back(edit, i + 1, atoi(argv[2]));
	for (std::thread &thread : threads)
		thread.join();
	printf("cpu %f\n", (double)clock() / CLOCKS_PER_SEC);
}
