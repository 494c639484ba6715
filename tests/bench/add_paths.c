/*
 * add_paths FROM TO EVENT SHARE: records a million of FROM's samples again, as EVENT with a skid of
 * 20 and timed branch records that freeze after SHARE percent of it. The records are made up, by
 * walking back through the real code. Prints the nanoseconds of CPU that the reducer took a sample.
 */
#include <fcntl.h>
#include <stdio.h>

#include "base/clock.h"
#include "elf/search.h"
#include "events/event.h"
#include "machine/calibration.h"
#include "reduce/reducer.h"
#include "store/writer.h"

enum { SAMPLES = 1000000, BATCH = 1000, MEAN_DELAY = 20, MODULE_BITS = 32 };

struct code {
	landmark_list landmarks;
	uint64_t start; /* in the made-up process */
	uint32_t exit; /* the offset of a return, or 0 */
};

struct maker {
	const struct recording *from;
	struct code *codes; /* by body */
	ARRAY(uint32_t) returning; /* the bodies that have an exit */
	struct decoder *decoder;
	GRand *random;
	struct reducer *reducer;
	unsigned depth, made;
	uint64_t reducing;
	struct record records[BATCH];
	struct branch branches[BATCH][LONGEST_PATH];
};

static void sweep(struct maker *maker, uint32_t row, uint64_t start)
{
	const struct names *names = &maker->from->names;
	const struct body *body = &names->bodies.items[row];
	struct code *code = &maker->codes[row];

	code->start = start;
	decoder_sweep(maker->decoder, names->code.items + body->code, body->code_size, 0, NULL, 0,
		      &code->landmarks);
	for_each(landmark, &code->landmarks)
		code->exit =
			landmark->instruction.flow == FLOW_RETURN ? landmark->offset : code->exit;
	if (code->exit)
		array_push(&maker->returning, row);
}

/* Moves to a branch that can have led to this offset. A call always has the same callee. */
static bool step_back(struct maker *maker, struct code **code, uint32_t *at, struct branch *branch)
{
	uint32_t top = 0, from = 0, to = 0, ways = 0;
	bool returned = false;

	for_each(landmark, &(*code)->landmarks) {
		if (landmark->offset < *at && !instruction_falls_through(&landmark->instruction)) {
			top = landmark->offset + landmark->instruction.length;
			returned = landmark->instruction.flow == FLOW_CALL;
		}
	}
	for_each(landmark, &(*code)->landmarks) {
		const struct instruction *jump = &landmark->instruction;

		if (jump->traits & TRAIT_DIRECT && jump->target >= top && jump->target <= *at &&
		    !g_rand_int_range(maker->random, 0, ++ways)) {
			from = landmark->offset;
			to = jump->target;
		}
	}
	branch->to = (*code)->start + (ways ? to : top);
	if (!ways && returned && maker->returning.count) {
		*code = &maker->codes[maker->returning.items[branch->to %
							     MIN(maker->returning.count, 997)]];
		from = (*code)->exit;
	}
	*at = from;
	branch->from = ways || returned ? (*code)->start + from : 0;
	branch->flags = g_rand_int_range(maker->random, 0, 8) ? STEP_PREDICTED : STEP_MISPREDICTED;
	branch->cycles = 1 << g_rand_int_range(maker->random, 1, 6);
	return branch->from;
}

static void add_sample(struct maker *maker, const struct sample *sample)
{
	const struct recording *from = maker->from;
	uint32_t row = from->points.items[sample->point].location;
	const struct location *location = &from->locations.items[row];
	const struct place *place = &from->names.places.items[row];
	uint64_t ip = ((uint64_t)location->module << MODULE_BITS) + location->offset;
	uint32_t at = place->address - from->names.bodies.items[place->body].address;
	struct code *code = &maker->codes[place->body];
	struct branch *branches = maker->branches[maker->made % BATCH];
	unsigned count = 0;

	if (!from->names.bodies.items[place->body].code_size)
		return;
	if (!code->start)
		sweep(maker, place->body, ip - at);
	while (count < maker->depth && step_back(maker, &code, &at, &branches[count++]))
		continue;
	maker->records[maker->made % BATCH] = (struct record){
		.time = sample->time,
		.pid = 1,
		.tid = 1,
		.sample = { .ip = ip,
			    .weight = 1,
			    .event_type = 1,
			    .branches = branches,
			    .branch_count = count },
	};
	if (++maker->made % BATCH)
		return;
	maker->reducing -= clock_read(CLOCK_THREAD_CPUTIME_ID);
	for (unsigned i = 0; i < BATCH; i++)
		reducer_take(maker->reducer, &maker->records[i]);
	maker->reducing += clock_read(CLOCK_THREAD_CPUTIME_ID);
}

static void add_samples(void *context, const struct sample *samples, size_t count)
{
	struct maker *maker = context;

	for (size_t i = 0; i < count && maker->made < SAMPLES; i++)
		add_sample(maker, &samples[i]);
}

static void map_modules(const struct maker *maker)
{
	for_each(module, &maker->from->modules) {
		const char *id = recording_text(maker->from, module->build_id);
		struct record record = {
			.type = RECORD_MAP,
			.pid = 1,
			.tid = 1,
			.name = recording_text(maker->from, module->path),
			.map = { .start = (uint64_t)(module - maker->from->modules.items)
					  << MODULE_BITS,
				 .size = UINT64_C(1) << MODULE_BITS,
				 .executable = true }
		};

		for (; id[0] && id[1] && record.map.build_id_size < MOST_BUILD_ID_BYTES; id += 2)
			record.map.build_id[record.map.build_id_size++] =
				g_ascii_xdigit_value(id[0]) << 4 | g_ascii_xdigit_value(id[1]);
		if (module->kind == MODULE_FILE)
			reducer_add(maker->reducer, &record);
	}
	reducer_flush(maker->reducer, UINT64_MAX);
}

static void describe(struct recording *recording, const char *event, unsigned share)
{
	struct skid skid = { 0 };

	for (unsigned delay = MEAN_DELAY * 3 / 4; delay <= MEAN_DELAY * 5 / 4; delay++)
		skid.chances[delay + 1] = 1;
	skid_normalise(&skid);
	array_push(&recording->event_types,
		   (struct event_type){ .name = recording_string(recording, event),
					.cause = event_cause_by_name(event) });
	recording->info.skid = json_pack("{so}", event, skid_to_json(&skid));
	recording->info.record_gap =
		(struct record_gap){ .measured = true, .jumps = MEAN_DELAY * (100 - share) / 100 };
}

int main(int argc, char **argv)
{
	static struct maker maker;
	static const struct search_paths nowhere_else;
	g_autoptr(GError) error = NULL;
	g_autoptr(recording_t) from = argc == 5 ? recording_open(argv[1], &error) : NULL;
	g_autoptr(recording_t) to = recording_new();

	if (!from)
		g_error("%s", error ? error->message : "give two files, an event and a share");

	unsigned share = MIN(g_ascii_strtoull(argv[4], NULL, 10), 100);

	maker.from = from;
	maker.codes = g_new0(struct code, from->names.bodies.count);
	maker.decoder = decoder_new(false);
	maker.random = g_rand_new_with_seed(1);
	maker.reducer = reducer_new(to, 0, false);
	maker.depth = 4 + share / 20;
	describe(to, argv[3], share);
	writer_begin(to, open(argv[2], O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600), argv[2]);
	reducer_search(maker.reducer, &nowhere_else);
	reducer_keep_paths(maker.reducer, strcmp(argv[3], "none") ? maker.depth : 0);
	map_modules(&maker);
	if (!recording_scan(from, add_samples, &maker, &error) || !writer_finish(to, &error))
		g_error("%s", error->message);
	printf("%.0f\n", (double)maker.reducing / MAX(maker.made, 1));
	return 0;
}
