#include "collect/perf/side_band.h"

#include <errno.h>

#include "base/clock.h"
#include "collect/kernel_map.h"
#include "collect/perf/bpf_programs.h"
#include "collect/perf/set.h"
#include "collect/procfs.h"

struct side_band {
	struct source source;
	struct perf_set set;
	struct kernel_map kernel;
	struct reducer *reducer;
	uint64_t drained_at; /* no sampler has joined a returning CPU before that */
};

static void take(void *context, struct perf_event_header header, bool known,
		 struct perf_decoded *decoded, struct cursor body)
{
	const struct side_band *side_band = context;

	/* Every process outside our pid namespace has pid 0. */
	if (known && decoded->record.pid)
		reducer_add(side_band->reducer, &decoded->record);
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

	reducer_add(collection->reducer, &(struct record){ lost_at, RECORD_MAPS_LOST });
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

static void side_band_drain(struct source *source, struct collection *collection)
{
	struct side_band *side_band = (void *)source;

	perf_set_drain(&side_band->set, collection, take, side_band);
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
	if (lost_at != UINT64_MAX)
		note_add(
			collection->recording, "lost",
			"The collector fell behind the news of processes and their mappings. Samples from that stretch have no names, and those of processes that began in it may be missing.");
	else if (cpus_count(&collection->returned_cpus))
		lost_at = side_band->drained_at;
	if (lost_at != UINT64_MAX)
		start_afresh(collection, lost_at, side_band->drained_at);
	if (collection->modules_changed && side_band->kernel.modules)
		kernel_map_describe_modules(&side_band->kernel, collection->reducer, clock_now());
}

static void side_band_close(struct source *source)
{
	struct side_band *side_band = (void *)source;

	perf_set_close(&side_band->set);
	kernel_map_free(&side_band->kernel);
	g_free(side_band);
}

static const struct source_ops side_band_ops = { .drain = side_band_drain,
						 .catch_up = side_band_catch_up,
						 .close = side_band_close };

static void describe_present(struct side_band *side_band, struct collection *collection)
{
	struct record text;

	if (procfs_in_pid_namespace())
		reducer_add(collection->reducer,
			    &(struct record){ 0, RECORD_RENAME,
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
	kernel_map_describe_modules(&side_band->kernel, collection->reducer, 0);
	bpf_programs_describe(collection->reducer);
}

struct source *side_band_open(struct collection *collection, GError **error)
{
	struct side_band *side_band = g_new(struct side_band, 1);
	struct perf_stream stream = { perf_attributes(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY) };
	struct perf_event_attr *attr = &stream.attr;

	/* No build ids: the kernel would flag them in other profilers' records too, and perf dies.
	 */
	attr->mmap = attr->mmap2 = attr->comm = attr->comm_exec = attr->task = true;
	attr->mmap_data = collection->plan->data_addresses;
	attr->ksymbol = collection->rights.kernel;
	attr->exclude_kernel = !collection->rights.kernel;
	/* It wakes the collector at once, because a newly mapped file may soon be gone. */
	*side_band = (struct side_band){
		{ &side_band_ops },
		.reducer = collection->reducer,
		.set = { .ring_size = collection->rights.per_cpu ? 1 << 20 : 1 << 18,
			 .wake_at_once = true,
			 .every_cpu = true,
			 .enabled = true },
	};
	array_push(&side_band->set.streams, stream);
	if (!perf_set_open(&side_band->set, collection)) {
		g_set_error(error, SEP_ERROR, ERROR_FAILED, "cannot follow processes through perf_event: %s",
 errno == EACCES || errno == EPERM ? "another user's, and those that have changed user, need sudo" : perf_shortage(errno) ?: g_strerror(errno));
		side_band_close(&side_band->source);
		return NULL;
	}
	describe_present(side_band, collection);
	return &side_band->source;
}
