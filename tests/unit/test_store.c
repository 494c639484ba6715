/* Seeded properties of the recording format and of the reducer's containers. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <fcntl.h>
#include <unistd.h>

#include "reduce/queue.h"
#include "reduce/space.h"
#include "store/chunk.h"
#include "store/facts.h"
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
	fact_set_text(recording, "source", "timer");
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
		assert_true(recording && recording->complete);
		assert_true(recording_scan(recording, digest_samples, &scanned, NULL));
		assert_true(recording_scan_totals(recording, digest_samples, &totalled, NULL));
		assert_memory_equal(&scanned, &written, sizeof(written));
		assert_memory_equal(&totalled, &written, offsetof(struct digest, timed));
	}
}

static void names_too_large_for_one_thread_read_back(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(SEED);
	g_autoptr(recording_t) written = recording_new();
	struct names *names = &written->names;
	g_autofree char *path = NULL;
	int fd = g_file_open_tmp(NULL, &path, NULL);

	writer_begin(written, fd, path);
	fact_set_text(written, "source", "timer");
	array_resize(&names->code, (CHUNK_KINDS << 20) + 12345);
	for (uint32_t at = 1; at < names->code.count; at += g_rand_int_range(random, 1, 2000))
		names->code.items[at] = g_rand_int(random);
	written->named = true;
	assert_true(writer_finish(written, NULL));

	g_autoptr(recording_t) read = recording_open(path, NULL);

	unlink(path);
	assert_true(read && read->complete && read->named);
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
	assert_false(recording->complete);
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

static void a_space_agrees_with_a_table_of_every_address(void **state)
{
	enum { SIZE = 200 };
	g_autoptr(GRand) random = g_rand_new_with_seed(SEED);
	struct space space = { 0 };
	struct location expected[SIZE] = { 0 };

	for (uint32_t step = 1; step < 3000; step++) {
		uint64_t start = g_rand_int_range(random, 0, SIZE - 40),
			 end = start + g_rand_int_range(random, 0, 40);
		struct mapping mapping = { start, end, g_rand_int(random), step % 4 ? step : 0 };

		if (mapping.module)
			space_map(&space, &mapping);
		else
			space_unmap(&space, start, end);
		for (uint64_t at = start; at < end; at++)
			expected[at] =
				(struct location){ mapping.offset + at - start, mapping.module };
		for (uint64_t at = 0; at < SIZE; at++) {
			const struct mapping *found = space_find(&space, at);

			assert_int_equal(found ? found->module : 0, expected[at].module);
			if (found)
				assert_int_equal(found->offset + at - found->start,
						 expected[at].offset);
		}
	}
	array_free(&space.mappings);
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
		cmocka_unit_test(names_too_large_for_one_thread_read_back),
		cmocka_unit_test(every_damaged_byte_and_every_cut_is_noticed),
		cmocka_unit_test(every_length_at_its_greatest_is_noticed),
		cmocka_unit_test(a_space_agrees_with_a_table_of_every_address),
		cmocka_unit_test(the_queue_gives_everything_back_in_stable_order),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
