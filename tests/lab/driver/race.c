/* race cycles|threads|failures SEED ROUNDS: bad timing and bad luck. */
#include <err.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "abuse.h"

/* Each allocates, hooks and tears down something that the others do not. */
enum style { STACKS, MULTIPLEXED, PRECISE, BRANCHES, STYLES };

static int configure_style(struct client *through, enum style style)
{
	const struct sep_pmu_info *pmu = &through->types->pmu;
	struct sep_config config = usual_config(RING_BYTES);
	struct sep_assignment first = usual_assignment(through, 50000 + any() % 200000);
	struct sep_assignment assignments[] = { first, first };

	if (style == STACKS) {
		config.wanted |=
			SEP_WANT_KERNEL_FRAMES | SEP_WANT_USER_FRAMES | SEP_WANT_USER_STACK;
	} else if (style == MULTIPLEXED) {
		assignments[0].group = assignments[1].event = 1;
		assignments[1].group = 2;
	} else if (style == PRECISE) {
		assignments->flags |= SEP_EVENT_PRECISE;
		assignments->counter = __builtin_ctzll(pmu->precise_counters);
		assignments->code = assignments->counter == SEP_COUNTER_IBS ? 0 : 0xc0;
	} else {
		config.wanted |= pmu->features & SEP_PMU_CALL_STACK ? SEP_WANT_CALL_STACK
								    : SEP_WANT_BRANCHES;
	}
	return configure(through, &config, assignments, style == MULTIPLEXED ? 2 : 1);
}

/* Others are at the PMU, the CPUs and the module meanwhile, so refusals are expected. */
static bool cycle(void)
{
	close(client.socket);
	if (connect_client(&client) || (client.device = open(SEP_DEVICE_PATH, O_RDWR)) < 0)
		return false;

	int error = configure_style(&client, any() % STYLES);

	if (!error) {
		must(!command(&client, SEP_CMD_RESUME));
		spin(any() % 50000);
		must(!command(&client, SEP_CMD_PAUSE) && !command(&client, SEP_CMD_RESUME));
		spin(any() % 50000);
		must(one_in(2) || !command(&client, SEP_CMD_STOP));
	}
	/* The family's number changes when the module is reloaded. */
	errno = error;
	must(!error || error == EBUSY || error == EAGAIN || error == ENOENT);
	close(client.device);
	return !error;
}

static void cycles(void)
{
	for (unsigned done = 0; done < rounds;) {
		pid_t victim = one_in(8) ? fork() : -1;

		if (!victim)
			for (;;)
				cycle();

		bool served = cycle();

		done += served;
		/* Without a rest, rivals would never find the PMU or the module free. */
		if (!served || one_in(8))
			usleep(any() % 100000);
		if (victim > 0)
			must(!kill(victim, SIGKILL) && waitpid(victim, NULL, 0) > 0);
	}
}

static void replace_device(void)
{
	int fresh = open(SEP_DEVICE_PATH, O_RDWR);

	must(fresh >= 0 && dup2(fresh, client.device) >= 0 && !close(fresh));
}

static void read_ring(void)
{
	volatile char *ring = mmap(NULL, RING_BYTES, PROT_READ, MAP_SHARED, client.device,
				   SEP_RING_OFFSET(any() % client.cpu_count));

	poll(&(struct pollfd){ client.device, POLLIN }, 1, 1);
	if (ring != MAP_FAILED) {
		(void)ring[any() % RING_BYTES];
		munmap((void *)ring, RING_BYTES);
	}
}

static void *meddle(void *data)
{
	atomic_uint *configured = data;
	struct client own;

	must(!connect_client(&own));
	own.device = client.device;
	while (*configured < rounds) {
		if (one_in(8))
			replace_device();
		else if (one_in(4))
			*configured += !configure_style(&own, any() % STYLES);
		else if (one_in(4))
			read_ring();
		else
			command(&own, SEP_CMD_FLUSH + any() % (SEP_CMD_STOP - SEP_CMD_FLUSH + 1));
	}
	return NULL;
}

/* All use one descriptor, and each closes it under the others. */
static void threads(void)
{
	atomic_uint configured = 0;
	pthread_t others[2];

	for (int i = 0; i < 2; i++)
		must(!pthread_create(&others[i], NULL, meddle, &configured));
	meddle(&configured);
	for (int i = 0; i < 2; i++)
		pthread_join(others[i], NULL);
}

/* Has this thread's nth allocation from now fail. Returns whether the last such failure came. */
static bool fail_allocation(int control, unsigned nth)
{
	char left[16] = "";

	must(pread(control, left, sizeof(left) - 1, 0) > 0 && dprintf(control, "%u", nth) > 0);
	return !atoi(left);
}

/* Fails each allocation of a start in turn. Prints how many starts of each style were refused. */
static void failures(void)
{
	int control = open("/proc/thread-self/fail-nth", O_RDWR);

	must(control >= 0);
	for (enum style style = 0; style < STYLES; style++) {
		unsigned refused = 0, nth = 1;

		for (bool failed = true; failed;) {
			close(client.device);
			close(client.socket);
			must(!connect_client(&client));
			reopen();
			fail_allocation(control, nth++);

			int error = configure_style(&client, style);

			failed = fail_allocation(control, 0);
			if (error && !(failed && (error == ENOMEM || error == ENOBUFS)))
				errx(1, "style %d, allocation %u: %s: %s", style, nth - 1,
				     strerror(error), client.reason);
			refused += error == ENOMEM;
			/* A refusal leaves the descriptor as good as new. */
			must(error != ENOMEM || !configure_style(&client, style));
		}
		printf("%u\n", refused);
	}
}

int main(int argc, char **argv)
{
	static const struct kind kinds[] = {
		{ "cycles", cycles, true }, { "threads", threads }, { "failures", failures }, {}
	};

	return run_kind(kinds, argc, argv);
}
