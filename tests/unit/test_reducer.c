/* Known streams of records, and exactly the samples that they must give. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <inttypes.h>

#include "base/clock.h"
#include "reduce/state.h"
#include "store/writer.h"

#undef fail
#include <cmocka.h>

#define STEP (10 * MICROSECOND) /* the finest time that is stored */
enum { SEED = 1, MAPPING_SIZE = 0x1000, TIMER = 1, FAULTS = 2 };

static struct reducer *begin(void)
{
	struct recording *recording = recording_new();

	assert_true(writer_begin_in_memory(recording, "test", KEEP_SAMPLES, NULL));
	table_intern(&recording->event_types,
		     ((struct event_type){ .name = recording_string(recording, "timer") }));
	table_intern(&recording->event_types,
		     ((struct event_type){ .name = recording_string(recording, "faults") }));
	return reducer_new(recording, 0, false);
}

static void add(struct reducer *reducer, uint64_t step, uint32_t pid, struct record record)
{
	record.time = step * STEP;
	record.pid = pid;
	record.tid = record.tid ?: pid;
	reducer_add(reducer, &record);
}

static struct record execing(const char *name)
{
	return (struct record){ .type = RECORD_EXEC, .name = name };
}

static struct record forking(uint32_t parent, uint32_t tid)
{
	return (struct record){ .type = RECORD_FORK,
				.tid = tid,
				.fork = { .parent_pid = parent, .parent_tid = parent } };
}

static struct record mapping(const char *path, uint64_t start, uint64_t size, uint64_t offset)
{
	return (struct record){
		.type = RECORD_MAP,
		.name = path,
		.map = { .start = start, .size = size, .offset = offset, .executable = true },
	};
}

static struct record sample_at(uint64_t ip, uint32_t cpu, uint64_t weight)
{
	return (struct record){ .type = RECORD_SAMPLE,
				.cpu = cpu,
				.sample = { .ip = ip, .weight = weight, .event_type = TIMER } };
}

struct listing {
	const struct recording *recording;
	bool in_full;
	GPtrArray *lines;
};

static void append_location(GString *line, const struct recording *recording, uint32_t row)
{
	const struct location *location = &recording->locations.items[row];

	g_string_append_printf(
		line, " %s+%" PRIx64,
		recording_text(recording, recording->modules.items[location->module].path),
		location->offset);
}

static void list_samples(void *context, const struct sample *samples, size_t count)
{
	const struct listing *listing = context;
	const struct recording *recording = listing->recording;

	for (const struct sample *sample = samples; sample < samples + count; sample++) {
		const struct thread *thread = &recording->threads.items[sample->thread];
		const struct process *process = &recording->processes.items[thread->process];
		const struct point *point = &recording->points.items[sample->point];
		GString *line = g_string_new(NULL);

		g_string_printf(line, "%02" PRIu64 " cpu%u %s %u/%u", sample->time / STEP,
				sample->cpu, recording_text(recording, process->name), process->pid,
				thread->tid);
		append_location(line, recording, point->location);
		g_string_append_printf(line, " %" PRIu64, sample->weight);
		if (listing->in_full) {
			g_string_append_printf(line, " %u %x %x [%s]", point->event_type,
					       point->flags, point->registers_at_ip,
					       recording_text(recording, sample->mark));
			append_location(line, recording, point->from);
		}
		for (uint32_t at = sample->stack; at; at = recording->calls.items[at].caller)
			append_location(line, recording, recording->calls.items[at].location);
		g_ptr_array_add(listing->lines, g_string_free(line, FALSE));
	}
}

static int compare_lines(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Frees the reducer. Returns a line for each sample: time, CPU, thread, place, weight, callers. */
static GStrv end(struct reducer *reducer, bool in_full)
{
	g_autoptr(recording_t) recording = reducer->recording;
	struct listing listing = { .recording = recording,
				   .in_full = in_full,
				   .lines = g_ptr_array_new() };

	reducer_flush(reducer, UINT64_MAX);
	assert_true(writer_flush(recording, NULL));
	assert_true(recording_scan(recording, list_samples, &listing, NULL));
	assert_int_equal(reducer_kept(reducer), listing.lines->len);
	reducer_free(reducer);
	g_ptr_array_sort(listing.lines, compare_lines);
	g_ptr_array_add(listing.lines, NULL);
	return (GStrv)g_ptr_array_free(listing.lines, FALSE);
}

static void expect(struct reducer *reducer, const char *wanted)
{
	g_auto(GStrv) lines = end(reducer, false);
	g_autofree char *found = g_strjoinv("\n", lines);

	assert_string_equal(found, wanted);
}

static struct reducer *begin_with_app(void)
{
	struct reducer *reducer = begin();

	add(reducer, 1, 10, execing("app"));
	add(reducer, 2, 10, mapping("/app", 0x10000, 0x3000, 0x500));
	return reducer;
}

static void a_mapping_replaces_only_what_it_covers_from_its_time_on(void **state)
{
	struct reducer *reducer = begin_with_app();

	add(reducer, 3, 10, sample_at(0x11010, 0, 1));
	add(reducer, 4, 10, mapping("/lib", 0x11000, 0x1000, 0));
	add(reducer, 5, 10, sample_at(0x10fff, 0, 2));
	add(reducer, 6, 10, sample_at(0x11010, 0, 3));
	add(reducer, 7, 10, sample_at(0x12000, 0, 4));
	add(reducer, 8, 10, sample_at(0x13000, 0, UINT64_C(1) << 40));
	expect(reducer, "03 cpu0 app 10/10 /app+1510 1\n"
			"05 cpu0 app 10/10 /app+14ff 2\n"
			"06 cpu0 app 10/10 /lib+10 3\n"
			"07 cpu0 app 10/10 /app+2500 4\n"
			"08 cpu0 app 10/10 +13000 1099511627776");
}

static void a_thread_shares_mappings_a_fork_copies_them_and_an_exec_drops_them(void **state)
{
	struct reducer *reducer = begin_with_app();
	struct record on_thread = sample_at(0x10010, 1, 1);

	on_thread.tid = 11;
	add(reducer, 3, 10, forking(10, 11));
	add(reducer, 4, 20, forking(10, 20));
	add(reducer, 5, 10, mapping("/lib", 0x10000, 0x1000, 0));
	add(reducer, 6, 10, on_thread);
	add(reducer, 7, 20, sample_at(0x10010, 0, 1));
	add(reducer, 8, 20, execing("tool"));
	add(reducer, 9, 20, sample_at(0x10010, 0, 1));
	expect(reducer, "06 cpu1 app 10/11 /lib+10 1\n"
			"07 cpu0 app 20/20 /app+510 1\n"
			"09 cpu0 tool 20/20 +10010 1");
}

static void records_apply_in_time_order_whichever_cpu_is_read_first(void **state)
{
	struct reducer *reducer = begin_with_app();

	add(reducer, 3, 10, sample_at(0x10010, 1, 1));
	add(reducer, 6, 20, sample_at(0x10010, 1, 2));
	add(reducer, 8, 20, sample_at(0x10010, 1, 3));
	reducer_flush(reducer, 4 * STEP);
	assert_int_equal(reducer_kept(reducer), 1);
	add(reducer, 7, 20, mapping("/lib", 0x10000, 0x1000, 0));
	add(reducer, 5, 20, forking(10, 20));
	expect(reducer, "03 cpu1 app 10/10 /app+510 1\n"
			"06 cpu1 app 20/20 /app+510 2\n"
			"08 cpu1 app 20/20 /lib+10 3");
}

static void after_a_loss_no_old_mapping_names_a_sample(void **state)
{
	struct reducer *reducer = begin_with_app();

	add(reducer, 3, 10, sample_at(0x10010, 0, 1));
	add(reducer, 5, 10, sample_at(0x10010, 0, 1));
	add(reducer, 7, 10, sample_at(0x10010, 0, 1));
	add(reducer, 4, 0, (struct record){ .type = RECORD_MAPS_LOST });
	add(reducer, 6, 10, mapping("/lib", 0x10000, 0x1000, 0));
	expect(reducer, "03 cpu0 app 10/10 /app+510 1\n"
			"05 cpu0 app 10/10 +10010 1\n"
			"07 cpu0 app 10/10 /lib+10 1");
}

static void only_a_command_and_its_descendants_are_kept_and_totalled(void **state)
{
	struct reducer *reducer = begin();
	struct record fault = sample_at(0x10, 0, 1000);

	fault.sample.event_type = FAULTS;
	reducer_follow(reducer, 10, true);
	reducer_time(reducer, TIMER);
	add(reducer, 1, 10, sample_at(0x10, 0, 1));
	add(reducer, 2, 10, execing("app"));
	add(reducer, 3, 10, sample_at(0x10, 0, 2));
	add(reducer, 4, 99, sample_at(0x10, 0, 4));
	add(reducer, 5, 20, forking(10, 20));
	add(reducer, 6, 20, fault);
	add(reducer, 7, 20, (struct record){ .type = RECORD_EXIT });
	add(reducer, 8, 20, sample_at(0x10, 0, 8));
	/* A stranger's child gets the same pid. */
	add(reducer, 9, 20, forking(99, 20));
	add(reducer, 10, 20, sample_at(0x10, 0, 16));
	add(reducer, 11, 20, (struct record){ .type = RECORD_EXIT });
	reducer_flush(reducer, UINT64_MAX);

	struct timed timed = reducer_timed(reducer);

	assert_int_equal(timed.kept, 2 + 8);
	assert_int_equal(timed.before_exec, 1);
	assert_int_equal(timed.after_exit, 8);
	assert_int_equal(timed.ended_threads, 1);
	expect(reducer, "03 cpu0 app 10/10 +10 2\n"
			"06 cpu0 app 20/20 +10 1000\n"
			"08 cpu0 app 20/20 +10 8");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_mapping_replaces_only_what_it_covers_from_its_time_on),
		cmocka_unit_test(
			a_thread_shares_mappings_a_fork_copies_them_and_an_exec_drops_them),
		cmocka_unit_test(records_apply_in_time_order_whichever_cpu_is_read_first),
		cmocka_unit_test(after_a_loss_no_old_mapping_names_a_sample),
		cmocka_unit_test(only_a_command_and_its_descendants_are_kept_and_totalled),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
