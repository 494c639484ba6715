/*
 * probe [NAME=VALUE]... [CODE,COUNTER,PERIOD,FREQUENCY,FLAGS,GROUP,CORE_TYPE,EXTRA,VALUE]...
 *
 * Collects while it runs a loop of known length, and prints as JSON all that the module gave it.
 */
#include <inttypes.h>
#include <sched.h>
#include <time.h>

#include "client.h"

static int argument_count;
static char **arguments;

static const char *text_option(const char *name)
{
	for (int i = 1; i < argument_count; i++)
		if (!strncmp(arguments[i], name, strlen(name)) && arguments[i][strlen(name)] == '=')
			return arguments[i] + strlen(name) + 1;
	return NULL;
}

static uint64_t option(const char *name, uint64_t otherwise)
{
	return text_option(name) ? strtoull(text_option(name), NULL, 0) : otherwise;
}

static size_t parse_assignments(struct sep_assignment *assignments)
{
	size_t count = 0;

	for (int i = 1; i < argument_count; i++) {
		uint64_t field[9] = { 0 };
		char *text = arguments[i];

		if (strchr(text, '='))
			continue;
		for (int n = 0; n < 9 && *text; n++, text += *text == ',')
			field[n] = strtoull(text, &text, 0);
		assignments[count] = (struct sep_assignment){
			.code = field[0],
			.counter = field[1],
			.period = field[2],
			.frequency = field[3],
			.flags = field[4],
			.group = field[5],
			.core_type = field[6],
			.extra_register = field[7],
			.extra_value = field[8],
			.event = count,
		};
		count++;
	}
	return count;
}

uint64_t divisor = 3;

/* Nine instructions a round: a load, a divide, and three branches of which one is a call. */
void known_loop(uint64_t rounds);
__asm__("known_loop:	mov $1, %eax\n"
	"	xor %edx, %edx\n"
	"known_load:	mov divisor(%rip), %rcx\n"
	"known_divide:	div %rcx\n"
	"known_call:	call known_leaf\n"
	"known_returned: dec %rdi\n"
	"known_jump:	jnz known_loop\n"
	"known_end:	ret\n"
	"known_leaf:	nop\n"
	"known_return:	ret\n");

static uint64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
}

static void pin(unsigned cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	must(!sched_setaffinity(0, sizeof(set), &set));
}

/* A shell command, if any; then bursts, each the loop on every CPU asked for, and a rest. */
static void work(struct client *client)
{
	uint64_t rounds = option("rounds", 0), cpus = option("cpus", 1);

	must(!text_option("first") || !system(text_option("first")));
	for (uint64_t burst = option("bursts", 1); burst--;) {
		for (unsigned cpu = 0; cpu < 64 && rounds; cpu++) {
			if (cpus >> cpu & 1) {
				pin(cpu);
				known_loop(rounds);
			}
		}
		if (option("pausing", 0)) {
			must(!command(client, SEP_CMD_PAUSE));
			known_loop(rounds);
			must(!command(client, SEP_CMD_RESUME));
		}
		if (option("rest", 0))
			usleep(option("rest", 0));
	}
}

static void print_sample(const struct sep_sample *sample)
{
	const __u64 *part = (const void *)(sample + 1);
	unsigned flags = sample->header.flags;

	printf("[%u,%u,%u,%llu,%llu,%llu", sample->header.event, flags, sample->pid, sample->time,
	       sample->ip, sample->period);
	if (flags & SEP_SAMPLE_REGISTERS) {
		const struct sep_registers *registers = (const void *)part;

		must(registers->ip == sample->ip);
		printf(",%llu,%llu", registers->cx, registers->stack_top);
		part = (const void *)(registers + 1);
	} else {
		printf(",0,0");
	}
	printf(",%llu", flags & SEP_SAMPLE_MEMORY ? *part : 0);
	part += flags & SEP_SAMPLE_MEMORY ? 3 : 0;

	const struct sep_branches *list = (const void *)part;

	printf(",%u", flags & SEP_SAMPLE_BRANCHES ? list->overrun : 0);
	for (unsigned i = 0; flags & SEP_SAMPLE_BRANCHES && i < list->count; i++)
		printf(",[%llu,%llu,%u,%u]", list->newest_first[i].from, list->newest_first[i].to,
		       list->newest_first[i].flags, list->newest_first[i].cycles);
	printf("]");
}

static void print_records(struct client *client, unsigned cpu, uint64_t head, size_t ring_bytes)
{
	const char *ring = head ? mmap(NULL, 2 * ring_bytes, PROT_READ, MAP_SHARED, client->device,
				       SEP_RING_OFFSET(cpu))
				: NULL;
	uint64_t kept = 0, gaps = 0, shown = option("show", 1000000);

	must(ring != MAP_FAILED && head <= ring_bytes);
	printf("\"samples\":[");
	for (uint64_t at = 0; at < head; at += ((const struct sep_record *)(ring + at))->size) {
		const struct sep_gap *gap = (const void *)(ring + at);

		if (gap->header.type == SEP_RECORD_GAP) {
			gaps += gap->end - gap->start;
		} else if (kept++ < shown) {
			printf(kept > 1 ? "," : "");
			print_sample((const void *)(ring + at));
		}
	}
	printf("],\"kept\":%" PRIu64 ",\"gap_ns\":%" PRIu64, kept, gaps);
}

static void print_cpus(struct client *client, size_t events, size_t ring_bytes)
{
	void *controls = map_controls(client);

	must(controls != MAP_FAILED);
	printf(",\"cpus\":[");
	for (unsigned cpu = 0; cpu < client->cpu_count; cpu++) {
		const struct sep_ring_control *control = control_of(controls, cpu);

		printf("%s{\"taken\":%llu,\"lost\":%llu,\"filtered\":%llu,\"trouble\":%llu,"
		       "\"enabled_ns\":%llu,\"throttled_ns\":%llu,\"totals\":[",
		       cpu ? "," : "", control->taken, control->lost, control->filtered,
		       control->trouble, control->enabled_ns, control->throttled_ns);
		for (size_t i = 0; i < events; i++)
			printf("%s[%llu,%llu]", i ? "," : "", control->events[i].count,
			       control->events[i].running_ns);
		printf("],");
		print_records(client, cpu, control->head, ring_bytes);
		printf("}");
	}
	printf("]");
}

static void print_types(const struct client *client)
{
	printf("{\"pid\":%d,\"types\":[", getpid());
	for (unsigned i = 0; i < client->type_count; i++) {
		const struct sep_pmu_info *pmu = &client->types[i].pmu;

		printf("%s{\"counters\":%llu,\"precise_counters\":%llu,\"core_type\":%u,"
		       "\"vendor\":%u,\"version\":%u,\"precision\":%u,\"pebs_format\":%u,"
		       "\"branch_depth\":%u,\"features\":%u,\"cpus\":%llu}",
		       i ? "," : "", pmu->counters, pmu->precise_counters, pmu->core_type,
		       pmu->vendor, pmu->version, pmu->precision, pmu->pebs_format,
		       pmu->branch_depth, pmu->features, client->types[i].cpus[0]);
	}
	printf("]");
}

static void collect(struct client *client, const struct sep_assignment *assignments, size_t count)
{
	struct sep_config config = usual_config(option("ring", 1 << 22));
	int error;

	config.wanted = option("wanted", config.wanted);
	config.max_branches = option("branches", 1);
	config.multiplex_us = option("multiplex_us", config.multiplex_us);
	config.cpus[0] = option("on", UINT64_MAX);
	must((client->device = open(SEP_DEVICE_PATH, O_RDWR)) >= 0);
	if ((error = configure(client, &config, assignments, count))) {
		printf(",\"error\":%d,\"reason\":\"%s\"", error, client->reason);
		return;
	}
	pin(__builtin_ctzll(option("cpus", 1)));
	printf(",\"began\":%" PRIu64, now());
	must(!command(client, SEP_CMD_RESUME));
	work(client);
	must(!command(client, SEP_CMD_STOP));
	printf(",\"ended\":%" PRIu64, now());
	print_cpus(client, count, config.ring_bytes);
}

int main(int argc, char **argv)
{
	static struct sep_assignment assignments[SEP_MAX_EVENTS];
	struct client client;

	argument_count = argc;
	arguments = argv;
	must(!(errno = connect_client(&client)));
	print_types(&client);

	size_t count = parse_assignments(assignments);

	if (count)
		collect(&client, assignments, count);
	printf("}\n");
	return 0;
}
