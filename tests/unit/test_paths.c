/* Branch records on their way to paths and counts. tests/cli/test_skid_paths.py has the correction.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <unistd.h>

#include "base/clock.h"
#include "reduce/reducer.h"
#include "resolve/branch_counts.h"
#include "store/roll.h"
#include "store/writer.h"

#undef fail
#include <cmocka.h>

#define KERNEL UINT64_C(0xffffffff81000000)
enum { IP = 0x1010 };

static struct reducer *begin(struct recording *recording, unsigned depth)
{
	struct reducer *reducer = reducer_new(recording, 0, false);

	table_intern(&recording->event_types,
		     ((struct event_type){ .name = recording_string(recording, "event") }));
	reducer_keep_paths(reducer, depth);
	return reducer;
}

static void add(struct reducer *reducer, uint64_t time, uint64_t ip, const struct branch *branches,
		unsigned count)
{
	reducer_take(reducer, &(struct record){ .time = time,
						.pid = 1,
						.tid = 1,
						.sample = { .ip = ip,
							    .weight = 1,
							    .event_type = 1,
							    .branches = branches,
							    .branch_count = count } });
}

static void a_path_is_what_ran_in_the_samples_own_mode(void **state)
{
	const struct branch a = { .from = 0x2000, .to = 0x1000 },
			    b = { .from = 0x3000, .to = 0x1f00 },
			    loop = { .from = 0x1020, .to = 0x1000 },
			    skip = { .from = 0xf00, .to = 0x1000 },
			    resume = { .from = KERNEL, .to = 0x2f00 },
			    interrupt = { .from = IP, .to = KERNEL },
			    handler = { .from = KERNEL + 8, .to = KERNEL + 64 };
	const struct {
		struct branch records[4];
		const char *sources;
	} cases[] = {
		{ { a, b, b, b }, " 2000 3000 3000" },
		{ { a, b, resume, a }, " 2000 3000 0" },
		{ { handler, interrupt, a, b }, " 2000 3000" },
		{ { handler, handler, a, b }, "" },
		{ { skip, skip, a, b }, " f00 2000 3000" },
		{ { loop, loop, a, b }, " 1020 1020 2000" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(recording_t) recording = recording_new();
		g_autoptr(GString) sources = g_string_new("");
		struct reducer *reducer = begin(recording, 3);

		assert_true(writer_begin_in_memory(recording, "test", KEEP_TOTALS, NULL));
		add(reducer, 0, IP, cases[i].records, G_N_ELEMENTS(cases[i].records));
		for (uint32_t step = array_last(&recording->paths)->step; step;
		     step = recording->steps.items[step].older)
			g_string_append_printf(
				sources, " %" G_GINT64_MODIFIER "x",
				recording->branches.items[recording->steps.items[step].branch]
					.from);
		assert_string_equal(sources->str, cases[i].sources);
		reducer_free(reducer);
	}
}

enum { SAMPLES = 400000, COLD_EVERY = 100 };

/* The newest branch is mispredicted one time in four, and comes 7 cycles after the other. */
static void add_many(struct reducer *reducer)
{
	for (unsigned i = 0; i < SAMPLES; i++) {
		const struct branch records[] = {
			{ .from = 0x2000,
			  .to = 0x1000,
			  .flags = i % 4 ? STEP_PREDICTED : STEP_MISPREDICTED,
			  .cycles = 7 },
			{ .from = 0x3000, .to = 0x1f00 },
		};

		add(reducer, i * MILLISECOND, i % COLD_EVERY ? IP : IP + 1 + i, records,
		    G_N_ELEMENTS(records));
	}
}

static void assert_near(uint64_t found, uint64_t wanted)
{
	assert_in_range(found, wanted * 0.95, wanted * 1.05);
}

static void few_paths_stand_for_many_samples(void **state)
{
	g_autofree char *path = NULL;
	int fd = g_file_open_tmp(NULL, &path, NULL);
	g_autoptr(recording_t) written = recording_new();
	struct reducer *reducer = begin(written, 2);

	writer_begin(written, fd, path);
	add_many(reducer);
	branches_count(written);
	array_resize(&written->names.places, written->locations.count);
	written->named = true;
	assert_true(writer_finish(written, NULL));
	reducer_free(reducer);

	g_autoptr(recording_t) recording = recording_open(path, NULL);
	const struct names *names = &recording->names;
	uint32_t cold = 0;

	unlink(path);
	for_each(kept, &recording->paths)
		cold += recording->locations.items[kept->location].offset > IP;
	assert_int_equal(cold, SAMPLES / COLD_EVERY);
	assert_in_range(recording->paths.count, SAMPLES / 8, SAMPLES / 3);
	assert_int_equal(names->branch_counts.count, 3);
	assert_int_equal(names->range_counts.count, 2);

	const struct range_count *range = array_last(&names->range_counts);
	const struct branch_count *newest = array_last(&names->branch_counts);

	assert_int_equal(recording->branches.items[newest->branch].from, 0x2000);
	assert_near(newest->count, SAMPLES);
	assert_near(newest->mispredicts, SAMPLES / 4);
	assert_int_equal(recording->branches.items[range->entry].to, 0x1f00);
	assert_int_equal(range->exit, newest->branch);
	assert_int_equal(range->count, newest->count);
	assert_int_equal(range->cycles, 7 * range->count);
}

static void visit_rows(void *reducer, const struct roll *roll)
{
	reducer_visit_rows(reducer, roll);
}

static void add_nothing(void *context, bool hold)
{
}

static void paths_roll_off_with_their_samples(void **state)
{
	g_autofree char *path = NULL;
	int fd = g_file_open_tmp(NULL, &path, NULL);
	g_autoptr(recording_t) recording = recording_new();
	struct reducer *reducer = begin(recording, 2);

	writer_begin(recording, fd, path);
	add_many(reducer);

	uint64_t room = writer_size(recording) / 2;

	assert_true(recording_roll(recording,
				   &(struct roller){ .bytes = room,
						     .visit_rows = visit_rows,
						     .keep_up = add_nothing,
						     .context = reducer },
				   NULL));
	unlink(path);
	assert_true(recording->info.rolled_off && recording->paths.count > 1);
	assert_true(recording->paths.items[1].time >= recording->info.rolled_off);
	assert_int_equal(recording->steps.count - 1, 2 * (recording->paths.count - 1));
	assert_true(writer_size(recording) < 1.5 * room);
	reducer_free(reducer);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_path_is_what_ran_in_the_samples_own_mode),
		cmocka_unit_test(few_paths_stand_for_many_samples),
		cmocka_unit_test(paths_roll_off_with_their_samples),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
