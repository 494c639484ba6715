/*
 * The news that gives samples their meaning, for either sampler: mappings, forks, execs and names,
 * kernel modules, and CPUs that come online. It runs through pauses too.
 */
#include <bpf/bpf.h>
#include <errno.h>
#include <linux/netlink.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "collect/perf/set.h"
#include "collect/procfs.h"
#include "elf/file.h"
#include "system/file.h"

#define CPU_ONLINE "online@/devices/system/cpu/cpu"

struct side_band {
	struct source source;
	struct perf_set set;
	int uevents; /* a socket, or -1 */
	bool follows_modules, modules_changed;
	kernel_module_list modules; /* as the reducer knows them */
	uint64_t drained_at; /* no sampler has joined a returning CPU before that */
};

static void take(void *reducer, struct perf_decoded *decoded)
{
	/* Every process outside our pid namespace has pid 0. */
	if (decoded->known && decoded->record.pid)
		reducer_add(reducer, &decoded->record);
}

static void describe_processes(struct collection *collection, bool all, uint64_t time)
{
	pid_list everyone = { 0 };

	if (all)
		procfs_list_processes(&everyone);
	for_each(pid, all ? &everyone : &collection->processes)
		procfs_describe(collection->reducer, *pid, time, collection->plan->data_addresses);
	array_free(&everyone);
}

/* A stale mapping would give wrong names, so all are dropped from the moment of the loss. */
static void start_afresh(struct collection *collection, uint64_t lost_at, uint64_t found_at)
{
	pid_list family = { 0 };

	reducer_add(collection->reducer,
		    &(struct record){ .time = lost_at, .type = RECORD_MAPS_LOST });
	describe_processes(collection, true, found_at);
	if (collection->system_wide)
		return;
	if (collection->child)
		array_push(&family, collection->child);
	for_each(pid, &collection->processes)
		array_push(&family, *pid);
	procfs_add_descendants(&family);
	for_each(pid, &family)
		reducer_follow(collection->reducer, *pid, false);
	array_free(&family);
}

static void read_uevents(struct side_band *side_band, struct cpus *returned)
{
	char message[256];
	ssize_t size;

	*returned = (struct cpus){ 0 };
	while ((size = recv(side_band->uevents, message, sizeof(message) - 1, 0)) >= 0 ||
	       errno == ENOBUFS) {
		message[MAX(size, 0)] = '\0';
		if (size < 0)
			cpus_online(returned);
		if (size < 0 || strstr(message, "@/module/"))
			side_band->modules_changed = true;
		else if (g_str_has_prefix(message, CPU_ONLINE))
			cpus_add(returned,
				 strtoul(message + strlen(CPU_ONLINE), NULL, 10) % MOST_CPUS);
	}
}

static void describe_modules(struct side_band *side_band, struct reducer *reducer, uint64_t time)
{
	kernel_map_modules(reducer, &side_band->modules, RECORD_UNMAP, time);
	array_free(&side_band->modules);
	side_band->modules = running_kernel_modules();
	kernel_map_modules(reducer, &side_band->modules, RECORD_MAP, time);
	side_band->modules_changed = false;
}

static void side_band_drain(struct source *source, struct collection *collection)
{
	struct side_band *side_band = (void *)source;

	read_uevents(side_band, &collection->returned_cpus);
	perf_set_drain(&side_band->set, take, collection->reducer);
	side_band->drained_at = clock_now();
}

/* Reading /proc takes long, and a CPU that has come online must not wait for that to be sampled. */
static void side_band_catch_up(struct source *source, struct collection *collection)
{
	struct side_band *side_band = (void *)source;
	uint64_t lost_at = UINT64_MAX;

	for_each(ring, &side_band->set.rings)
		if (ring->was_full)
			lost_at = MIN(lost_at, ring->newest);
	collection->side_band_lost |= lost_at != UINT64_MAX;
	if (lost_at != UINT64_MAX)
		note_add(
			collection->recording, "lost",
			"The collector fell behind the news of processes and their mappings. Samples from that stretch have no names, and those of processes that began in it may be missing.");
	else if (cpus_count(&collection->returned_cpus))
		lost_at = side_band->drained_at;
	if (lost_at != UINT64_MAX)
		start_afresh(collection, lost_at, side_band->drained_at);
	if (side_band->follows_modules && side_band->modules_changed)
		describe_modules(side_band, collection->reducer, clock_now());
}

static void side_band_close(struct source *source)
{
	struct side_band *side_band = (void *)source;

	perf_set_close(&side_band->set);
	file_close(&side_band->uevents);
	array_free(&side_band->modules);
	g_free(side_band);
}

static const struct source_ops side_band_ops = { .drain = side_band_drain,
						 .catch_up = side_band_catch_up,
						 .close = side_band_close };

enum { MOST_FUNCTIONS = 256 /* the verifier's limit */ };

/* /proc/kallsyms has them too, but at its very end, which takes too long to reach. */
static void describe_bpf_program(struct reducer *reducer, uint32_t id)
{
	uint64_t addresses[MOST_FUNCTIONS] = { 0 };
	uint32_t sizes[MOST_FUNCTIONS] = { 0 };
	uint8_t tags[MOST_FUNCTIONS][BPF_TAG_SIZE] = { 0 };
	struct bpf_prog_info info = {
		.nr_jited_ksyms = MOST_FUNCTIONS,
		.jited_ksyms = (uintptr_t)addresses,
		.nr_jited_func_lens = MOST_FUNCTIONS,
		.jited_func_lens = (uintptr_t)sizes,
		.nr_prog_tags = MOST_FUNCTIONS,
		.prog_tags = (uintptr_t)tags,
	};
	uint32_t size = sizeof(info);
	AUTO_CLOSE int fd = bpf_prog_get_fd_by_id(id);

	if (fd < 0 || bpf_obj_get_info_by_fd(fd, &info, &size))
		return;
	for (unsigned i = 0; i < MIN(info.nr_jited_ksyms, MOST_FUNCTIONS) && addresses[i]; i++) {
		g_autofree char *tag = build_id_text(tags[i], BPF_TAG_SIZE);
		const char *own = i ? "" : info.name;
		g_autofree char *name = g_strdup_printf("bpf_prog_%s%s%.*s", tag, *own ? "_" : "",
							(int)sizeof(info.name), own);
		struct record record = { .type = RECORD_MAP, .pid = KERNEL_PID, .name = name };

		record.map = (struct map_record){ .start = addresses[i],
						  .size = sizes[i],
						  .kind = MODULE_KERNEL_CODE,
						  .executable = true };
		reducer_add(reducer, &record);
	}
}

static void describe_present(struct side_band *side_band, struct collection *collection)
{
	struct record text;

	if (procfs_in_pid_namespace())
		reducer_add(collection->reducer,
			    &(struct record){ .type = RECORD_RENAME,
					      .name = "[idle, or outside this container]" });
	describe_processes(collection, collection->system_wide, 0);
	if (!collection->rights.kernel)
		return;
	if (!kernel_map_find_text(&text)) {
		note_add(
			collection->recording, "rights",
			"Kernel functions have no names, because kernel.kptr_restrict hides their addresses. Run under sudo, with that setting below 2.");
		return;
	}
	reducer_add(collection->reducer, &text);
	side_band->follows_modules = true;
	describe_modules(side_band, collection->reducer, 0);
	/* The kernel announces only later ones. Without CAP_SYS_ADMIN there is nothing to tell. */
	for (uint32_t id = 0; !bpf_prog_get_next_id(id, &id);)
		describe_bpf_program(collection->reducer, id);
}

struct source *side_band_open(struct collection *collection, GError **error)
{
	struct side_band *side_band = g_new(struct side_band, 1);
	struct perf_stream stream = { .attr = perf_attributes(PERF_TYPE_SOFTWARE,
							      PERF_COUNT_SW_DUMMY) };
	struct perf_event_attr *attr = &stream.attr;
	struct sockaddr_nl kernel = { .nl_family = AF_NETLINK, .nl_groups = 1 };

	/* No build ids: the kernel would flag them in others' records too, and perf dies. */
	attr->mmap = attr->mmap2 = attr->comm = attr->comm_exec = attr->task = true;
	attr->mmap_data = collection->plan->data_addresses;
	attr->ksymbol = collection->rights.kernel;
	attr->exclude_kernel = !collection->rights.kernel;
	/* It wakes the collector at once, because a newly mapped file may soon be gone. */
	*side_band = (struct side_band){
		.source.ops = &side_band_ops,
		.uevents = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK,
				  NETLINK_KOBJECT_UEVENT),
		.set = { .use = RING_SIDE_BAND,
			 .ring_size = collection->rights.per_cpu ? 1 << 20 : 1 << 18,
			 .wake_at_once = true,
			 .every_cpu = true,
			 .enabled = true },
	};
	/* A sandbox may refuse the socket; it cannot plug CPUs either. */
	if (!bind(side_band->uevents, (struct sockaddr *)&kernel, sizeof(kernel)))
		collection_watch(collection, side_band->uevents);
	array_push(&side_band->set.streams, stream);
	if (!perf_set_open(&side_band->set, collection)) {
		const char *cause = perf_shortage(errno) ?: g_strerror(errno);

		if (errno == EACCES || errno == EPERM)
			cause = "another user's, and those that have changed user, need sudo";
		(void)fail(error, "cannot follow processes through perf_event: %s", cause);
		side_band_close(&side_band->source);
		return NULL;
	}
	describe_present(side_band, collection);
	return &side_band->source;
}
