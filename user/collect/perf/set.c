#include "collect/perf/set.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "system/file.h"

enum { PAGE = 4096, LARGEST_RECORD = 1 << 16, LARGEST_SIDE_BAND_RECORD = PAGE + 256 };

static bool map_ring(struct perf_set *set, struct perf_ring *ring, int fd)
{
	void *pages = mmap(NULL, PAGE + set->ring_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	ring->header = pages == MAP_FAILED ? NULL : pages;
	return ring->header;
}

static bool is_on(const struct perf_set *set, uint32_t stream)
{
	return set->enabled && !set->streams.items[stream].muted;
}

static int open_event(struct perf_set *set, uint32_t stream, pid_t tid,
		      const struct perf_ring *ring)
{
	int leader = set->streams.items[stream].grouped && ring->handles.count
			     ? array_last(&ring->handles)->fd
			     : -1;
	struct perf_event_attr attr = set->streams.items[stream].attr;

	attr.inherit = tid != -1;
	attr.disabled = !is_on(set, stream);
	attr.watermark = true;
	attr.wakeup_watermark = set->wake_at_once ? 1 : set->ring_size / 2;
	attr.read_format =
		PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING | PERF_FORMAT_LOST;

	int fd = perf_open_in_group(&attr, tid, ring->cpu, leader);

	set->counts_losses |= fd >= 0;
	if (fd >= 0 || errno != EINVAL)
		return fd;
	/* Linux 6.0 began to count losses. */
	attr.read_format &= ~PERF_FORMAT_LOST;
	fd = perf_open_in_group(&attr, tid, ring->cpu, leader);
	if (fd >= 0 || errno != EINVAL || !attr.ksymbol)
		return fd;
	/* And 5.1 to announce BPF programs. */
	attr.ksymbol = false;
	return perf_open_in_group(&attr, tid, ring->cpu, leader);
}

static bool add_event(struct perf_set *set, struct perf_ring *ring, uint32_t stream, pid_t tid)
{
	const struct cpus *cpus = set->streams.items[stream].cpus;

	if (cpus && !cpus_has(cpus, ring->cpu))
		return true;

	int fd = open_event(set, stream, tid, ring);
	uint64_t id = 0;

	set->failed_stream = stream;
	if (fd < 0)
		return errno == ESRCH;
	array_push(&ring->handles, (struct perf_handle){ fd, stream });
	ioctl(fd, PERF_EVENT_IOC_ID, &id);
	g_hash_table_insert(set->streams_by_id, GSIZE_TO_POINTER(id), &set->streams.items[stream]);
	if (ring->header)
		return !ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->handles.items[0].fd);
	if (!map_ring(set, ring, fd)) {
		errno = ENOMEM;
		return false;
	}
	collection_watch_with(set->collection, fd, set->wake_at_once ? WATCH_CAN_WAIT : 0);
	return true;
}

static bool open_ring(struct perf_set *set, struct perf_ring *ring)
{
	pid_list threads = { 0 };
	bool opened = true;

	if (set->collection->rights.per_cpu && !set->per_thread)
		array_push(&threads, (uint32_t)-1);
	else
		collection_list_threads(set->collection, &threads);
	for_each(tid, &threads)
		for (uint32_t stream = 0; opened && stream < set->streams.count; stream++)
			opened = add_event(set, ring, stream, *tid);
	array_free(&threads);
	return opened;
}

static uint64_t read_ring_events(const struct perf_set *set, struct perf_ring *ring,
				 uint32_t stream)
{
	uint64_t count = 0, lost = ring->lost_before;

	for_each(handle, &ring->handles) {
		uint64_t values[4] = { 0 };

		if (read(handle->fd, values, sizeof(values)) > 0 && handle->stream == stream)
			count += values[0];
		handle->enabled = values[1];
		handle->running = values[2];
		if (!set->has_switch_stream ||
		    !set->streams.items[handle->stream].attr.context_switch)
			lost += values[3];
	}
	/* Some kernels count other mishaps here too, so only a ring that filled is asked. */
	if (ring->has_filled)
		ring->lost = MAX(ring->lost, lost);
	return count;
}

uint64_t perf_set_read(struct perf_set *set, uint32_t stream)
{
	uint64_t count = 0;

	for_each(ring, &set->rings)
		count += read_ring_events(set, ring, stream);
	return count;
}

uint64_t perf_set_lost(const struct perf_set *set)
{
	uint64_t lost = 0;

	for_each(ring, &set->rings)
		lost += ring->lost;
	return lost;
}

static void close_ring(struct perf_set *set, struct perf_ring *ring)
{
	if (ring->header)
		munmap(g_steal_pointer(&ring->header), PAGE + set->ring_size);
	for_each(handle, &ring->handles)
		file_close(&handle->fd);
	array_free(&ring->handles);
}

static void close_rings(struct perf_set *set)
{
	for_each(ring, &set->rings)
		close_ring(set, ring);
	array_free(&set->rings);
}

static bool open_cpus(struct perf_set *set, const struct cpus *cpus)
{
	const struct plan *plan = set->collection->plan;

	for_each_cpu(cpu, cpus) {
		struct perf_ring *ring = NULL;

		if (plan->some_cpus && !set->every_cpu && !cpus_has(&plan->cpus, cpu))
			continue;
		for_each(known, &set->rings)
			ring = known->cpu == cpu ? known : ring;
		if (!ring) {
			array_push(&set->rings, (struct perf_ring){ cpu });
			ring = array_last(&set->rings);
		}
		read_ring_events(set, ring, 0);
		ring->lost_before = ring->lost;
		close_ring(set, ring);
		if (!open_ring(set, ring))
			return false;
	}
	return true;
}

/* A sample takes room for the longest copy, however little stack there is. */
static void fit_stack_copies(struct perf_set *set, uint32_t limit)
{
	for_each(stream, &set->streams)
		if (stream->attr.sample_stack_user > limit)
			stream->attr.sample_stack_user = set->stack_limit = limit;
}

bool perf_set_open(struct perf_set *set, struct collection *collection)
{
	enum { FEWEST_SAMPLES = 16, ENOUGH_SAMPLES = 256 }; /* that a ring must hold, and should */
	const struct plan *plan = collection->plan;
	uint64_t budget = ring_budget(plan, set->use, machine_size_here());
	struct cpus online;

	cpus_online(&online);
	set->collection = collection;
	set->streams_by_id = g_hash_table_new(NULL, NULL);
	set->wrapped = g_malloc(LARGEST_RECORD);
	if (plan->buffer_size && set->use != RING_SIDE_BAND)
		set->ring_size = budget = plan->buffer_size;

	bool rationed = set->ring_size > budget;

	set->ring_size = MIN(set->ring_size, budget);
	set->ring_size = UINT64_C(1) << g_bit_storage(MAX(set->ring_size, PAGE) - 1);
	if (set->ring_size <= LARGEST_RECORD)
		fit_stack_copies(set, set->ring_size / FEWEST_SAMPLES);
	else if (rationed)
		fit_stack_copies(set, MAX(set->ring_size / ENOUGH_SAMPLES, SHORTEST_RATIONED_COPY));
	while (!open_cpus(set, &online)) {
		if (errno != ENOMEM || set->ring_size == PAGE)
			return false;
		close_rings(set);
		set->ring_size /= 2;
		set->halved = true;
		fit_stack_copies(set, set->ring_size / FEWEST_SAMPLES);
	}
	return true;
}

void perf_set_close(struct perf_set *set)
{
	close_rings(set);
	array_free(&set->streams);
	g_clear_pointer(&set->streams_by_id, g_hash_table_unref);
	g_clear_pointer(&set->wrapped, g_free);
	perf_decoded_free(&set->decoded);
}

static void update_handle(const struct perf_set *set, const struct perf_handle *handle)
{
	ioctl(handle->fd,
	      is_on(set, handle->stream) ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

void perf_set_enable(struct perf_set *set, bool on)
{
	set->enabled = on;
	for_each(ring, &set->rings)
		for_each(handle, &ring->handles)
			update_handle(set, handle);
}

void perf_set_mute(struct perf_set *set, uint32_t stream, bool muted)
{
	set->streams.items[stream].muted = muted;
	for_each(ring, &set->rings)
		for_each(handle, &ring->handles)
			if (handle->stream == stream)
				update_handle(set, handle);
}

/* The kernel announces how many records of all types it has dropped from a ring. */
static void count_loss(const struct perf_set *set, struct perf_ring *ring, uint64_t records)
{
	if (!set->has_switch_stream)
		ring->lost += records;
	else if (set->counts_losses)
		read_ring_events(set, ring, 0);
	else
		ring->lost +=
			records * (ring->samples + 1.0) / (ring->samples + ring->switches + 1);
}

static void visit_record(struct perf_set *set, struct perf_ring *ring, struct cursor body,
			 perf_visitor *visit, void *context)
{
	const struct perf_stream *stream = set->streams.items;
	struct perf_event_header header;

	cursor_copy(&body, &header, sizeof(header));
	if (set->streams.count > 1)
		stream = g_hash_table_lookup(set->streams_by_id,
					     GSIZE_TO_POINTER(perf_record_id(stream, header, body)))
				 ?: stream;
	set->current_stream = stream - set->streams.items;
	set->decoded.record.cpu = ring->cpu;
	set->decoded.header = header;
	set->decoded.known = perf_decode(stream, header, &body, &set->decoded);

	if (header.type == PERF_RECORD_LOST && cursor_take(&body, sizeof(uint64_t)))
		count_loss(set, ring, cursor_u64(&body));
	ring->switches += perf_is_switch(header);
	if (header.type == PERF_RECORD_LOST_SAMPLES) {
		/* Precise samples that the kernel discarded, which its own count leaves out. */
		uint64_t discarded = cursor_u64(&body);

		set->discarded += discarded;
		ring->lost += discarded;
		ring->lost_before += discarded;
	}
	if (header.type == PERF_RECORD_SAMPLE)
		*(set->decoded.known ? &ring->samples : &ring->lost) += 1;
	visit(context, &set->decoded);
	ring->newest = set->decoded.record.time;
}

static void drain_ring(struct perf_set *set, struct perf_ring *ring, perf_visitor *visit,
		       void *context)
{
	const uint8_t *data = (const uint8_t *)ring->header + PAGE;
	uint64_t head = __atomic_load_n(&ring->header->data_head, __ATOMIC_ACQUIRE);
	uint64_t tail = ring->header->data_tail;

	ring->was_full = head - tail + LARGEST_SIDE_BAND_RECORD > set->ring_size;
	ring->has_filled |= head - tail + LARGEST_RECORD > set->ring_size;
	while (tail < head) {
		size_t offset = tail & (set->ring_size - 1), room = set->ring_size - offset;
		const uint8_t *record = data + offset;
		size_t size = ((const struct perf_event_header *)record)->size;

		if (size > room) {
			memcpy(mempcpy(set->wrapped, record, room), data, size - room);
			record = set->wrapped;
		}
		visit_record(set, ring, cursor_over(record, size), visit, context);
		tail += size;
		__atomic_store_n(&ring->header->data_tail, tail, __ATOMIC_RELEASE);
	}
}

void perf_set_read_rings(struct perf_set *set, perf_visitor *visit, void *context)
{
	for_each(ring, &set->rings)
		if (ring->header)
			drain_ring(set, ring, visit, context);
}

void perf_set_drain(struct perf_set *set, perf_visitor *visit, void *context)
{
	perf_set_read_rings(set, visit, context);
	/* A CPU that has gone offline again by now will be announced again. */
	for_each_cpu(cpu, &set->collection->returned_cpus) {
		struct cpus one = { 0 };

		cpus_add(&one, cpu);
		if (!open_cpus(set, &one) && errno != ENODEV)
			note_add(
				set->collection->recording, "lost",
				"CPU %u came online, and its samples or their names are missing: %s.",
				cpu, perf_shortage(errno) ?: g_strerror(errno));
	}
}
