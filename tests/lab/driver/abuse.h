/* What abuse.c and race.c share: one client, seeded chance, and the command line. */
#pragma once

#include <stdbool.h>

#include "client.h"

enum { RING_BYTES = 1 << 15 };

struct kind {
	const char *name;
	void (*run)(void);
	bool connects_itself; /* since the module may be away when it begins */
};

static struct client client;
static unsigned rounds;

static inline uint64_t any(void)
{
	return (uint64_t)mrand48() << 32 ^ (uint32_t)mrand48();
}

static inline bool one_in(unsigned n)
{
	return any() % n == 0;
}

static inline void spin(unsigned count)
{
	for (volatile unsigned i = 0; i < count; i++)
		continue;
}

static inline void reopen(void)
{
	close(client.device);
	must((client.device = open(SEP_DEVICE_PATH, O_RDWR)) >= 0);
}

/* The arguments are KIND SEED ROUNDS. The last of the kinds is empty. */
static inline int run_kind(const struct kind *kind, int argc, char **argv)
{
	must(argc == 4);
	srand48(strtol(argv[2], NULL, 0));
	rounds = strtoul(argv[3], NULL, 0);
	while (kind->name && strcmp(argv[1], kind->name))
		kind++;
	must(kind->name);
	client.socket = client.device = -1;
	if (!kind->connects_itself) {
		must(!(errno = connect_client(&client)));
		reopen();
	}
	kind->run();
	return 0;
}
