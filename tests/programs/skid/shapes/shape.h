/* What the plain C shapes share. Their convention is in ../README.md. */
#include "../workload.h"

/* The ring of workload.h, with a use for the rest of each cache line. */
struct node {
	struct node *next;
	struct node *children[2];
	struct node *(*visit)(struct node *);
	const struct methods *methods;
	long key;
	unsigned kind, index;
	char name[8];
};

struct methods {
	struct node *(*step)(struct node *);
};

static struct node *nodes, *cursor;
static volatile uint64_t sink, seed = 0x9e3779b97f4a7c15;

static inline void make_nodes(void)
{
	struct node *node = cursor = nodes = (struct node *)make_ring();

	for (; node < nodes + LINES; node++) {
		node->children[0] = node->children[1] = node->next;
		node->index = node->next - nodes;
		node->key = node->index + 1;
		node->kind = 3;
		node->name[0] = 0;
	}
}

#define MAIN_WITH_NODES(set_up)                                               \
	int main(int argc, char **argv)                                       \
	{                                                                     \
		make_nodes();                                                 \
		for (struct node *node = nodes; node < nodes + LINES; node++) \
			set_up;                                               \
		return run(argc, argv, hot, 20000);                           \
	}

#define MAIN                                         \
	int main(int argc, char **argv)              \
	{                                            \
		return run(argc, argv, hot, 100000); \
	}
