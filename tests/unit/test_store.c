/* Seeded properties of the recording format and of the reducer's containers. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "reduce/queue.h"
#include "reduce/space.h"
#include "store/chunk.h"
#include "store/command_line.h"
#include "store/roll.h"
#include "store/writer.h"

#undef fail
#include <cmocka.h>
#include <xxhash.h>

enum { SEED = 1 };

static uint64_t random_bits(GRand *random)
{
	return ((uint64_t)g_rand_int(random) << 32 | g_rand_int(random)) >>
	       g_rand_int_range(random, 0, 64);
}

struct digest {
	uint64_t count, weight, mixed, timed;
};

static void digest_samples(void *context, const struct sample *samples, size_t count)
{
	struct digest *digest = context;

	for (const struct sample *sample = samples; sample < samples + count; sample++) {
		digest->count += sample->count;
		digest->weight += sample->weight;
		digest->mixed +=
			sample->weight * table_hash(sample, offsetof(struct sample, count));
		digest->timed += table_hash(sample, sizeof(*sample));
	}
}

static char *write_random(GRand *random, uint32_t places, uint32_t samples, struct digest *digest)
{
	g_autoptr(recording_t) recording = recording_new();
	char *path;
	int fd = g_file_open_tmp(NULL, &path, NULL);

	writer_begin(recording, fd, path);
	for (uint32_t i = 0; i < samples; i++) {
		if (i < places) {
			uint32_t location = table_intern(&recording->locations,
							 (struct location){ random_bits(random) });

			table_intern(&recording->points, (struct point){ .location = location });
		}

		struct sample sample = {
			.point = g_rand_int_range(random, 0, recording->points.count),
			.cpu = g_rand_int_range(random, 0, 5),
			.count = 1,
			.weight = random_bits(random),
			.time = i * UINT64_C(10000),
		};

		writer_add(recording, &sample);
		digest_samples(digest, &sample, 1);
		if (g_rand_int_range(random, 0, samples) < 4)
			assert_true(writer_flush(recording, NULL));
	}
	assert_true(writer_finish(recording, NULL));
	return path;
}

static void samples_and_totals_read_back(void **state)
{
	static const uint32_t sizes[][2] = {
		{ 1, 1 }, { 3, 500 }, { 20, 100000 }, { 90000, 90000 }
	};
	g_autoptr(GRand) random = g_rand_new_with_seed(SEED);

	for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
		struct digest written = { 0 }, scanned = { 0 }, totalled = { 0 };
		g_autofree char *path = write_random(random, sizes[i][0], sizes[i][1], &written);
		g_autoptr(recording_t) recording = recording_open(path, NULL);

		unlink(path);
		assert_true(recording && !recording->info.incomplete);
		assert_true(recording_scan(recording, digest_samples, &scanned, NULL));
		assert_true(recording_scan_totals(recording, digest_samples, &totalled, NULL));
		assert_memory_equal(&scanned, &written, sizeof(written));
		assert_memory_equal(&totalled, &written, offsetof(struct digest, timed));
	}
}

static void names_too_large_for_one_chunk_read_back(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(SEED);
	g_autoptr(recording_t) written = recording_new();
	struct names *names = &written->names;
	g_autofree char *path = NULL;
	int fd = g_file_open_tmp(NULL, &path, NULL);

	writer_begin(written, fd, path);
	array_resize(&names->code, (3 << 20) + 12345);
	for (uint32_t at = 1; at < names->code.count; at += g_rand_int_range(random, 1, 2000))
		names->code.items[at] = g_rand_int(random);
	written->named = true;
	assert_true(writer_finish(written, NULL));

	g_autoptr(recording_t) read = recording_open(path, NULL);

	unlink(path);
	assert_true(read && !read->info.incomplete && read->named);
	assert_int_equal(read->names.code.count, names->code.count);
	assert_int_equal(memcmp(read->names.code.items, names->code.items, names->code.count), 0);
}

static void assert_refused_or_incomplete(const char *path, uint64_t most)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(recording_t) recording = recording_open(path, &error);
	struct digest digest = { 0 };

	if (!recording) {
		assert_non_null(strstr(error->message, "offset"));
		return;
	}
	assert_true(recording->info.incomplete);
	assert_true(recording_scan(recording, digest_samples, &digest, NULL));
	assert_in_range(digest.count, 0, most);
}

static void every_damaged_byte_and_every_cut_is_noticed(void **state)
{
	enum { RESERVED = 12, HEADER = 16 };
	g_autoptr(GRand) random = g_rand_new_with_seed(SEED);
	struct digest written = { 0 };
	g_autofree char *path = write_random(random, 10, 100, &written);
	int fd = open(path, O_RDWR);

	for (off_t at = lseek(fd, 0, SEEK_END); at-- > 0;) {
		uint8_t byte;

		assert_int_equal(pread(fd, &byte, 1, at), 1);
		assert_int_equal(pwrite(fd, &(uint8_t){ ~byte }, 1, at), 1);
		if (at < RESERVED || at >= HEADER)
			assert_refused_or_incomplete(path, written.count);
		assert_int_equal(pwrite(fd, &byte, 1, at), 1);
	}
	for (off_t size = lseek(fd, 0, SEEK_END); size-- > 0;) {
		assert_int_equal(ftruncate(fd, size), 0);
		assert_refused_or_incomplete(path, written.count);
	}
	close(fd);
	unlink(path);
}

/* With its checksum put right, so that only the checks of sizes stand in the way. */
static void every_length_at_its_greatest_is_noticed(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(SEED);
	struct digest written = { 0 };
	g_autofree char *path = write_random(random, 10, 100, &written);
	int fd = open(path, O_RDWR);
	struct chunk chunk = { sizeof(struct file_header) };

	for (; pread(fd, &chunk.header, sizeof(chunk.header), chunk.offset) > 0;
	     chunk.offset = chunk_end(&chunk)) {
		struct chunk_header bad[] = { chunk.header, chunk.header, chunk.header };

		bad[0].rows = bad[1].stored_size = bad[2].plain_size = UINT32_MAX;
		for (size_t i = 0; i < G_N_ELEMENTS(bad); i++) {
			bad[i].header_check =
				XXH3_64bits(&bad[i], offsetof(struct chunk_header, header_check));
			assert_int_equal(pwrite(fd, &bad[i], sizeof(*bad), chunk.offset),
					 sizeof(*bad));
			assert_refused_or_incomplete(path, written.count);
		}
		assert_int_equal(pwrite(fd, &chunk.header, sizeof(*bad), chunk.offset),
				 sizeof(*bad));
	}
	close(fd);
	unlink(path);
}

/* As `sepctl resolve` does. */
static struct recording *rewrite_and_open(const char *path)
{
	g_autoptr(recording_t) recording = recording_open(path, NULL);

	assert_true(recording && writer_rewrite(recording, NULL, NULL, NULL));
	assert_true(writer_finish(recording, NULL));
	return recording_open(path, NULL);
}

static void hold_nothing(void *context, const struct roll *roll)
{
}

static void add_nothing(void *context, bool hold)
{
}

enum { STEPS = 50, STEP_TIME = 1000000 };

/* Each step has a sample in an interpreted function and a module of its own, and a reading. */
static void add_step(struct recording *recording, uint32_t step)
{
	g_autofree char *name = g_strdup_printf("step %u", step);
	struct module module = { .kind = MODULE_INTERPRETED, .size = step };
	struct location location = { .offset = step,
				     .module = table_intern(&recording->modules, module) };
	struct point point = { .location = table_intern(&recording->locations, location) };
	struct time_series series = { .name = recording_string(recording, "power"),
				      .unit = recording_string(recording, "mW") };
	struct timed_value value = { .time = (uint64_t)step * STEP_TIME,
				     .value = -(int64_t)step,
				     .series = table_intern(&recording->series, series) };

	array_push(&recording->values, value);
	array_push(&recording->interpreted_frames,
		   (struct interpreted_frame){ .location = point.location,
					       .function = recording_string(recording, name),
					       .line = step });
	array_push(&recording->replaced_code, (struct replaced_code){ .start = step,
								      .end = step + 1,
								      .module = location.module });
	writer_add(recording, &(struct sample){ .point = table_intern(&recording->points, point),
						.count = 1,
						.time = value.time });
	assert_true(writer_flush(recording, NULL));
}

static void assert_steps(const struct recording *recording, uint32_t first_frame,
			 uint32_t first_value)
{
	assert_true(recording && !recording->info.incomplete);
	assert_int_equal(recording->values.count, STEPS + 2 - first_value);
	for (uint32_t row = 1, step = first_value; step <= STEPS; row++, step++) {
		const struct timed_value *value = &recording->values.items[row];
		const struct time_series *series = &recording->series.items[value->series];

		assert_int_equal(value->time, step * STEP_TIME);
		assert_int_equal(-value->value, step);
		assert_string_equal(recording_text(recording, series->name), "power");
		assert_string_equal(recording_text(recording, series->unit), "mW");
	}
	assert_int_equal(recording->interpreted_frames.count, STEPS + 2 - first_frame);
	assert_int_equal(recording->replaced_code.count, STEPS + 2 - first_frame);
	for (uint32_t row = 1, step = first_frame; step <= STEPS; row++, step++) {
		const struct interpreted_frame *frame = &recording->interpreted_frames.items[row];
		struct location location = recording->locations.items[frame->location];
		g_autofree char *name = g_strdup_printf("step %u", step);

		assert_string_equal(recording_text(recording, frame->function), name);
		assert_int_equal(location.offset, step);
		assert_true(recording_is_replaced(recording, &location));
		location.offset++;
		assert_false(recording_is_replaced(recording, &location));
	}
}

static void series_and_frames_are_written_rewritten_and_rolled(void **state)
{
	for (unsigned rolls = 0; rolls < 2; rolls++) {
		g_autofree char *path = NULL;
		int fd = g_file_open_tmp(NULL, &path, NULL);
		g_autoptr(recording_t) written = recording_new();

		writer_begin(written, fd, path);
		for (uint32_t step = 1; step < STEPS; step++)
			add_step(written, step);
		if (rolls)
			assert_true(recording_roll(written,
						   &(struct roller){ writer_size(written) / 2,
								     hold_nothing, add_nothing },
						   NULL));
		add_step(written, STEPS);
		assert_true(writer_finish(written, NULL));

		uint32_t dropped = written->info.rolled_off / STEP_TIME;
		g_autoptr(recording_t) read = recording_open(path, NULL);
		g_autoptr(recording_t) rewritten = rewrite_and_open(path);

		unlink(path);
		assert_in_range(dropped, rolls * STEPS / 4, rolls * STEPS * 3 / 4);
		assert_steps(read, dropped + 1, MAX(dropped, 1));
		assert_steps(rewritten, dropped + 1, MAX(dropped, 1));
	}
}

enum { LATER_KIND = 1000, LATER_VALUE = 99 };

static void write_row(struct chunk_file *file, enum chunk_kind kind, const void *row)
{
	struct planes planes = { 0 };

	columns_encode(schema_of(kind), row, 1, &planes);
	chunk_write(file, kind, 1, &planes);
	array_free(&planes.bytes);
	array_free(&planes.ends);
}

/* The checksum of the last chunk of each kind. */
static void list_chunks(const char *path, uint32_t checks[LATER_KIND + 2])
{
	struct chunk_file file = { .fd = open(path, O_RDONLY), .size = UINT64_MAX };
	struct chunk chunk;

	for (uint64_t at = sizeof(struct file_header); chunk_read_header(&file, at, &chunk);
	     at = chunk_end(&chunk))
		checks[chunk.header.kind] = chunk.header.payload_check;
	chunk_file_close(&file);
}

static void what_a_later_version_adds_is_no_damage_and_survives(void **state)
{
	static const char facts[] =
		"{\"new\":[1],\"source\":\"etm\",\"architecture\":\"arm64\",\"stacks\":\"shadow\","
		"\"cpus\":[{\"cpu\":1,\"new\":2}],\"bench\":{\"id\":\"x\",\"new\":3},\"lost\":\"many\"}";
	g_autofree char *path = NULL;
	struct chunk_file file = { .fd = g_file_open_tmp(NULL, &path, NULL) };
	uint32_t before[LATER_KIND + 2] = { 0 }, after[LATER_KIND + 2] = { 0 };

	chunk_file_begin(&file);
	chunk_write_bytes(&file, CHUNK_FACTS, facts, strlen(facts));
	write_row(&file, CHUNK_EVENT_TYPES,
		  &(struct event_type){
			  .unit = LATER_VALUE, .kind = LATER_VALUE, .cause = LATER_VALUE });
	write_row(&file, CHUNK_MODULES, &(struct module){ .kind = LATER_VALUE });
	write_row(&file, CHUNK_DETAILS, &(struct detail){ .level = LATER_VALUE });
	chunk_write_bytes(&file, (unsigned)LATER_KIND, "sampled", strlen("sampled"));
	write_row(&file, CHUNK_SAMPLES, &(struct sample){ .detail = 1, .count = 1 });
	write_row(&file, CHUNK_LABELS, &(struct label){ 0 });
	chunk_write_bytes(&file, LATER_KIND + 1, "named", strlen("named"));
	chunk_write_bytes(&file, CHUNK_NAMES_END, "", 0);
	chunk_write_bytes(&file, CHUNK_END, "", 0);
	chunk_file_close(&file);
	list_chunks(path, before);

	g_autoptr(recording_t) recording = rewrite_and_open(path);
	g_autoptr(json_t) given = json_loads(facts, 0, NULL);
	g_autoptr(json_t) kept = run_info_to_json(&recording->info);

	list_chunks(path, after);
	unlink(path);
	assert_false(recording->info.incomplete);
	assert_true(json_equal(given, kept));
	assert_string_equal(run_source_name(&recording->info), "etm");
	assert_int_not_equal(recording->info.architecture, ARCHITECTURE_X86_64);
	assert_int_equal(recording->event_types.items[1].kind, KIND_UNKNOWN);
	assert_int_equal(recording->modules.items[1].kind, MODULE_UNKNOWN);
	assert_int_equal(recording->details.items[1].level, LEVEL_UNKNOWN);
	assert_memory_equal(&before[CHUNK_EVENT_TYPES], &after[CHUNK_EVENT_TYPES],
			    (CHUNK_SAMPLES + 1 - CHUNK_EVENT_TYPES) * sizeof(*before));
	assert_int_equal(after[LATER_KIND], before[LATER_KIND]);
	assert_int_equal(after[LATER_KIND + 1], 0);
}

static void a_cut_file_stays_incomplete_when_rewritten(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(SEED);
	struct digest written = { 0 };
	g_autofree char *path = write_random(random, 10, 100, &written);
	struct stat status;

	assert_int_equal(stat(path, &status), 0);
	for (off_t size = status.st_size - 1; size > 300; size -= 97) {
		struct digest before = { 0 }, after = { 0 };

		assert_int_equal(truncate(path, size), 0);

		g_autoptr(recording_t) cut = recording_open(path, NULL);
		g_autoptr(recording_t) rewritten = rewrite_and_open(path);

		assert_true(rewritten->info.incomplete);
		assert_true(recording_scan(cut, digest_samples, &before, NULL));
		assert_true(recording_scan(rewritten, digest_samples, &after, NULL));
		assert_memory_equal(&before, &after, sizeof(before));
	}
	unlink(path);
}

static void a_title_names_the_program_and_no_argument(void **state)
{
	static const char *const cases[][2] = {
		{ "/bin/true", "/bin/true" },
		{ "/bin/true secret", "/bin/true ..." },
		{ "taskset -c 1 /bin/true", "/bin/true ..." },
		{ "env 'X=a secret' nice -n 5 /bin/true secret", "/bin/true ..." },
		{ "env -u SECRET /bin/true", "env ..." },
		{ "timeout -s KILL 5 /bin/true", "timeout ..." },
		{ "env X=1", "env ..." },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_auto(GStrv) words = NULL;

		assert_true(g_shell_parse_argv(cases[i][0], NULL, &words, NULL));

		g_autofree char *title = command_title(words);

		assert_string_equal(title, cases[i][1]);
	}
}

static void forked_spaces_agree_with_tables_of_every_address(void **state)
{
	enum { SIZE = 200, SPACES = 4 };
	g_autoptr(GRand) random = g_rand_new_with_seed(SEED);
	struct space spaces[SPACES] = { 0 };
	struct location tables[SPACES][SIZE] = { 0 };

	for (uint32_t step = 1; step < 3000; step++) {
		uint32_t which = g_rand_int_range(random, 0, SPACES),
			 parent = g_rand_int_range(random, 0, 4 * SPACES);
		uint64_t start = g_rand_int_range(random, 0, SIZE - 40),
			 end = start + g_rand_int_range(random, 0, 40);
		struct mapping mapping = { start, end, g_rand_int(random), step % 4 ? step : 0 };

		if (mapping.module)
			space_map(&spaces[which], &mapping);
		else
			space_unmap(&spaces[which], start, end);
		for (uint64_t at = start; at < end; at++)
			tables[which][at] =
				(struct location){ mapping.offset + at - start, mapping.module };
		if (parent < SPACES && parent != which) {
			space_clear(&spaces[which]);
			space_fork(&spaces[which], &spaces[parent]);
			memcpy(tables[which], tables[parent], sizeof(*tables));
		}
		for (uint64_t each = 0; each < SPACES * SIZE; each++) {
			uint64_t at = each % SIZE;
			const struct mapping *found = space_find(&spaces[each / SIZE], at);
			struct location expected = tables[each / SIZE][at];

			assert_int_equal(found ? found->module : 0, expected.module);
			if (found)
				assert_int_equal(found->offset + at - found->start,
						 expected.offset);
		}
	}
	for (int i = 0; i < SPACES; i++)
		space_clear(&spaces[i]);
}

static void check_order(void *context, const struct record *record)
{
	struct record *last = context;

	assert_true(record->time > last->time ||
		    (record->time == last->time && record->tid > last->tid));
	assert_int_equal(strlen(record->name), record->pid);
	*last = (struct record){ record->time, .tid = record->tid, .cpu = last->cpu + 1 };
}

static void the_queue_gives_everything_back_in_stable_order(void **state)
{
	enum { RECORDS = 20000, DISORDER = 300 };
	g_autoptr(GRand) random = g_rand_new_with_seed(SEED);
	struct queue queue = { 0 };
	struct record last = { 0 };

	for (uint32_t n = 1; n <= RECORDS; n++) {
		uint32_t length = n % 5000 ? g_rand_int_range(random, 0, 200) : 300000;
		g_autofree char *name = g_strnfill(length, 'x');

		queue_add(&queue, &(struct record){ n + g_rand_int_range(random, 0, DISORDER),
						    RECORD_MARK, 0, length, n, name });
		if (!g_rand_int_range(random, 0, 100))
			queue_take(&queue, n, check_order, &last);
	}
	queue_take(&queue, UINT64_MAX, check_order, &last);
	assert_int_equal(last.cpu, RECORDS);
	queue_free(&queue);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(samples_and_totals_read_back),
		cmocka_unit_test(names_too_large_for_one_chunk_read_back),
		cmocka_unit_test(every_damaged_byte_and_every_cut_is_noticed),
		cmocka_unit_test(every_length_at_its_greatest_is_noticed),
		cmocka_unit_test(series_and_frames_are_written_rewritten_and_rolled),
		cmocka_unit_test(what_a_later_version_adds_is_no_damage_and_survives),
		cmocka_unit_test(a_cut_file_stays_incomplete_when_rewritten),
		cmocka_unit_test(a_title_names_the_program_and_no_argument),
		cmocka_unit_test(forked_spaces_agree_with_tables_of_every_address),
		cmocka_unit_test(the_queue_gives_everything_back_in_stable_order),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
