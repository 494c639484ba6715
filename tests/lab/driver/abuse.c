/* abuse messages|mappings|tails|rights SEED ROUNDS: bad input. */
#include <stddef.h>
#include <sys/wait.h>

#include "abuse.h"

enum { NOBODY = 65534 };

static int start(uint64_t period)
{
	struct sep_config config = usual_config(RING_BYTES);
	struct sep_assignment assignment = usual_assignment(&client, period);

	config.wanted |= SEP_WANT_KERNEL_FRAMES | SEP_WANT_USER_FRAMES | SEP_WANT_USER_STACK;
	return configure(&client, &config, &assignment, 1) ?: command(&client, SEP_CMD_RESUME);
}

static void damage(void *bytes, size_t size, unsigned times)
{
	while (times--) {
		uint8_t *byte = (uint8_t *)bytes + any() % size;

		*byte = one_in(2) ? *byte ^ 1 << any() % 8 : any();
	}
}

/* Nearly right, since wholly random bytes would never get past the first check. */
static void put_collection(struct message *message)
{
	struct sep_config config = usual_config(RING_BYTES);
	struct sep_assignment assignments[4];
	size_t count = 1 + any() % 4;

	config.wanted = any() & (one_in(4) ? 63 : 15);
	for (size_t i = 0; i < count; i++) {
		assignments[i] = usual_assignment(&client, one_in(4) ? 0 : 20000 + any() % 100000);
		assignments[i].event = i;
		assignments[i].counter = one_in(8) ? any() % 64 : i;
		assignments[i].group = any() % 3;
		assignments[i].flags |= one_in(8) ? SEP_EVENT_PRECISE : 0;
	}
	damage(&config, offsetof(struct sep_config, cpus) + 1, one_in(3));
	damage(assignments, count * sizeof(*assignments), any() % 3);
	put(message, SEP_ATTR_CONFIG, &config, sizeof(config) - one_in(30));
	put(message, SEP_ATTR_ASSIGNMENTS, assignments, count * sizeof(*assignments) - one_in(30));
}

static void messages(void)
{
	unsigned accepted = 0, refused = 0;
	struct message future;

	begin_command(&client, &future, SEP_CMD_STOP);
	future.generic.version++;
	must(ask(&client, &future) == EPROTO);
	for (unsigned i = 0; i < rounds; i++) {
		uint8_t which = one_in(4) ? any() % 9 : SEP_CMD_CONFIGURE;
		struct message message;

		begin_command(&client, &message, which);
		if (which == SEP_CMD_CONFIGURE || one_in(4))
			put_collection(&message);
		damage(&message.generic, 16, one_in(8));
		if (ask(&client, &message)) {
			refused++;
		} else if (which == SEP_CMD_CONFIGURE) {
			accepted++;
			command(&client, SEP_CMD_RESUME);
			spin(10000);
			if (!one_in(4))
				reopen();
		} else if (one_in(2)) {
			reopen();
		}
	}
	printf("%u %u\n", accepted, refused);
}

static void try_mapping(void)
{
	size_t size = getpagesize() * (1 + any() % (one_in(2) ? 4 : 40));
	uint64_t offset = one_in(3) ? 0 : SEP_RING_OFFSET(any() % (client.cpu_count + 2));
	int protection = any() % 8, sharing = one_in(4) ? MAP_PRIVATE : MAP_SHARED;

	if (one_in(4))
		offset += (any() >> any() % 64) & -getpagesize();

	volatile char *at = mmap(NULL, size, protection, sharing, client.device, offset);

	if (at == MAP_FAILED)
		return;
	must(sharing == MAP_SHARED && !(protection & PROT_EXEC));
	must(size <= (offset ? 2 * RING_BYTES : client.cpu_count * SEP_CONTROL_BYTES));
	must(!offset || mprotect((void *)at, size, PROT_READ | PROT_WRITE));
	must(mremap((void *)at, size, size + RING_BYTES, MREMAP_MAYMOVE) == MAP_FAILED);
	if (protection & PROT_READ)
		(void)at[size - 1];
	munmap((void *)at, size);
}

static void mappings(void)
{
	unsigned char resident;
	int status;

	must(map_controls(&client) == MAP_FAILED);
	must(!start(50000));

	void *ring =
		mmap(NULL, RING_BYTES, PROT_READ, MAP_SHARED, client.device, SEP_RING_OFFSET(0));

	must(ring != MAP_FAILED);
	if (!fork())
		_exit(!mincore(ring, 1, &resident));
	must(wait(&status) > 0 && !status);
	for (unsigned i = 0; i < rounds; i++)
		try_mapping();
	/* A mapping outlives its descriptor. */
	close(client.device);
	spin(100000);
	must(((volatile struct sep_record *)ring)->size % 8 == 0);
}

/* Whatever the shared page says, the module's own accounts must stay right. */
static void tails(void)
{
	void *controls;

	must(!start(20000) && (controls = map_controls(&client)) != MAP_FAILED);
	for (unsigned i = 0; i < rounds; i++) {
		struct sep_ring_control *control = control_of(controls, any() % client.cpu_count);

		if (one_in(4))
			damage(control, sizeof(*control), 200);
		control->tail = one_in(4)
					? any()
					: control->head + any() % (4 * RING_BYTES) - 3 * RING_BYTES;
		spin(20000);
	}
	must(!command(&client, SEP_CMD_STOP));
	for (unsigned cpu = 0; cpu < client.cpu_count; cpu++)
		printf("%llu ", control_of(controls, cpu)->taken);
	printf("\n");
}

/* Even with a descriptor that root opened, and a socket that root made. */
static void rights(void)
{
	struct client own;

	must(!start(100000) && !setgid(NOBODY) && !setuid(NOBODY));
	must(open(SEP_DEVICE_PATH, O_RDONLY) < 0 && errno == EACCES);
	must(connect_client(&own) == EPERM);
	own.device = client.device;
	for (int which = SEP_CMD_INFO; which <= SEP_CMD_STOP; which++)
		must(command(&own, which) == EPERM && command(&client, which) == EPERM);
}

int main(int argc, char **argv)
{
	static const struct kind kinds[] = { { "messages", messages },
					     { "mappings", mappings },
					     { "tails", tails },
					     { "rights", rights },
					     {} };

	return run_kind(kinds, argc, argv);
}
