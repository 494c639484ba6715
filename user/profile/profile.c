#include "profile/profile.h"

#include "profile/benchmarks.h"
#include "profile/charge.h"
#include "profile/filter.h"
#include "profile/frames.h"
#include "profile/idle.h"
#include "profile/kernel_entries.h"

void note_list_add(note_list *notes, const char *topic, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	array_push(notes, (struct note){ topic, g_strdup_vprintf(format, arguments) });
	va_end(arguments);
}

void note_list_free(note_list *notes)
{
	for_each(note, notes)
		g_free(note->text);
	array_free(notes);
}

uint32_t columns_find(column_list *columns, struct column wanted)
{
	for_each(column, columns)
		if (column->name == wanted.name && column->recording == wanted.recording)
			return column - columns->items;
	array_push(columns, wanted);
	return columns->count - 1;
}

static void join_renamed_threads(struct run *run)
{
	const struct recording *recording = run->recording;
	TABLE(struct thread) latest = { 0 };

	run->last_rows = g_new(uint32_t, recording->threads.count);
	run->thread_names = g_new(uint32_t, recording->threads.count);
	for (uint32_t row = recording->threads.count; row-- > 0;) {
		struct thread thread = recording->threads.items[row];

		thread.name = row;

		uint32_t found = table_intern_key(&latest, &thread, offsetof(struct thread, name));

		run->last_rows[row] = latest.items[found].name;
		run->thread_names[row] = recording->threads.items[run->last_rows[row]].name;
	}
	table_free(&latest);
}

/* The collector gives a process's title to its first thread, whose name may change. */
static uint32_t *process_titles(const struct recording *recording)
{
	uint32_t *titles = g_new(uint32_t, recording->processes.count);

	for_each(process, &recording->processes)
		titles[process - recording->processes.items] = process->name;
	for_each(thread, &recording->threads) {
		const struct process *process = &recording->processes.items[thread->process];
		const char *name = recording_text(recording, process->name),
			   *title = recording_text(recording, thread->name);

		if (thread->tid == process->pid && g_str_has_prefix(title, name) &&
		    g_str_has_prefix(title + strlen(name), ": "))
			titles[thread->process] = thread->name;
	}
	return titles;
}

void profile_add(struct profile *profile, const struct recording *recording)
{
	struct run run = { .recording = recording,
			   .number = profile->runs.count,
			   .process_titles = process_titles(recording) };

	join_renamed_threads(&run);
	pool_init(&run.system_calls);
	array_push(&profile->runs, run);
}

void profile_free(struct profile *profile)
{
	for_each(run, &profile->runs) {
		table_free(&run->made_calls);
		pool_free(&run->system_calls);
		g_free(run->last_rows);
		g_free(run->thread_names);
		g_free(run->idle_threads);
		g_free(run->process_titles);
		benchmarks_free(run->benchmarks);
	}
	array_free(&profile->runs);
	note_list_free(&profile->notes);
}

const struct benchmarks *run_benchmarks(struct run *run, GError **error)
{
	return run->benchmarks = run->benchmarks ?: benchmarks_find(run->recording, error);
}

struct point_state {
	uint32_t first_blame, blame_count;
	uint64_t samples_so_far;
};

struct visit {
	struct run *run;
	const struct recording *recording;
	const struct filter *filter;
	struct selection selection;
	struct kernel_entries entries;
	uint32_t wall_clock; /* its event type; 0 if the recording has no waits */
	struct charger *charger;
	const bool *idle_threads; /* NULL unless the filter chooses by them */
	const struct benchmarks *benchmarks; /* NULL unless hits need theirs */
	struct point_state *points;
	hit_visitor *visit;
	void *context;
};

static void cut_to_filter(const struct filter *filter, struct sample *wait)
{
	uint64_t start = MAX(wait->time, filter->from);
	uint64_t end = MIN(wait->time + wait->weight, filter->to ?: UINT64_MAX);

	if (start < end) {
		wait->time = start;
		wait->weight = end - start;
	}
}

/*
 * If the hit is part of a thread's time, gives it its state and system call, cuts a wait to the
 * filter's times, moves it from the scheduler to the code that waited, and returns true.
 */
static bool add_state(struct visit *visit, struct hit *hit)
{
	const struct recording *recording = visit->recording;
	enum event_kind kind = recording->event_types.items[hit->event_type].kind;
	bool is_wait = kind == KIND_BLOCKED || kind == KIND_RUNNABLE;
	uint32_t recorded = recording->details.items[hit->sample.detail].system_call;

	if (!is_wait && kind != KIND_RUNNING)
		return false;
	hit->state = hit->event_type;
	hit->system_call = recorded ? pool_intern(&visit->run->system_calls,
						  recording_text(recording, recorded))
				    : kernel_entries_system_call(&visit->entries, hit);
	if (!is_wait)
		return true;
	cut_to_filter(visit->filter, &hit->sample);
	if (visit->filter->kernel_waits || !location_is_in_kernel(recording, hit->location))
		return true;

	uint32_t user_part = kernel_entries_user_part(&visit->entries, hit->sample.stack);

	if (user_part) {
		hit->location = run_call(visit->run, user_part)->location;
		hit->sample.stack = run_call(visit->run, user_part)->caller;
	}
	return true;
}

static void sift(struct visit *visit, const struct hit *hit)
{
	if (visit->selection.passes_all || selection_passes(&visit->selection, hit))
		visit->visit(visit->context, hit);
}

static void offer(struct visit *visit, struct hit *hit)
{
	bool has_state = visit->wall_clock && add_state(visit, hit);

	if (visit->filter->idle >= IDLE_HIDE &&
	    hit_is_idle(visit->recording, visit->idle_threads, hit) !=
		    (visit->filter->idle == IDLE_ONLY))
		return;
	if (!has_state && visit->filter->system_calls)
		hit->system_call = kernel_entries_system_call(&visit->entries, hit);
	if (visit->charger)
		charger_move(visit->charger, hit);
	if (has_state) {
		sift(visit, hit);
		hit->event_type = visit->wall_clock;
	}
	sift(visit, hit);
}

static void offer_blamed(struct visit *visit, struct hit hit, const struct blame *blame,
			 bool has_stacks)
{
	const struct recording *recording = visit->recording;

	hit.location = blame->location;
	hit.blame_flags = blame->flags;
	if (blame->flags & BLAME_LEAVES_CALL) {
		const struct call *call = run_call(visit->run, hit.sample.stack);
		uint32_t module = recording->locations.items[call->location].module;

		if (recording->modules.items[module].kind != MODULE_CUT)
			hit.sample.stack = call->caller;
	}
	if (blame->enters_call && has_stacks)
		hit.sample.stack =
			recording->calls.count +
			table_intern(&visit->run->made_calls,
				     (struct call){ hit.sample.stack, blame->enters_call });
	offer(visit, &hit);
}

/*
 * How many of a point's first `samples` go to a blame with this part of the remaining shares.
 * It never falls as samples are added, so a point's totals are the same whether its samples come
 * one by one or summed. Rounding at a different place for each blame leaves no bias.
 */
static uint64_t portion(uint64_t samples, uint32_t share, uint32_t remaining, uint64_t blame)
{
	uint64_t rounding = (uint64_t)table_hash(&blame, sizeof(blame)) * remaining >> 32;

	return share >= remaining ? samples : (samples * share + rounding) / remaining;
}

static void split(struct visit *visit, struct hit hit, struct point_state *point)
{
	const struct blame *blames = visit->recording->names.blames.items;
	uint64_t count = hit.sample.count, weight = hit.sample.weight;
	uint64_t before = point->samples_so_far, after = point->samples_so_far += count;
	uint32_t remaining = BLAME_WHOLE;

	for (uint32_t row = point->first_blame; count; row++) {
		uint32_t share = row + 1 < point->first_blame + point->blame_count
					 ? blames[row].share
					 : remaining;
		/* Not the row, which depends on whether other points were corrected. */
		uint64_t blame = (uint64_t)hit.sample.point << 32 | (row - point->first_blame);
		uint64_t had = portion(before, share, remaining, blame),
			 has = portion(after, share, remaining, blame);

		hit.shared = point->blame_count > 1 && blames[row].share < BLAME_WHOLE / 10 * 9;
		hit.sample.count = share >= remaining ? count : MIN(has - had, count);
		hit.sample.weight = hit.sample.count == count
					    ? weight
					    : (unsigned __int128)weight * hit.sample.count / count;
		if (hit.sample.count)
			offer_blamed(visit, hit, &blames[row], hit.sample.stack);
		count -= hit.sample.count;
		weight -= hit.sample.weight;
		before -= had;
		after -= has;
		remaining -= share;
	}
}

static void visit_samples(void *context, const struct sample *samples, size_t count)
{
	struct visit *visit = context;

	for (const struct sample *sample = samples; count; sample++, count--) {
		const struct point *point = &visit->recording->points.items[sample->point];
		struct hit hit = { .sample = *sample,
				   .event_type = point->event_type,
				   .location = point->location };

		if (visit->benchmarks)
			hit.benchmark = benchmarks_name_at(visit->benchmarks, sample);
		if (visit->points[sample->point].blame_count)
			split(visit, hit, &visit->points[sample->point]);
		else
			offer(visit, &hit);
	}
}

/*
 * In this order the tables are read from end to end, rather than at random. Without it, a report
 * by function on three runs of gcc is 34% slower.
 */
static bool scan_points(const struct recording *recording, sample_visitor *visit, void *context,
			GError **error)
{
	g_autofree struct point_sum *sums = recording_point_sums(recording, error);

	if (!sums)
		return false;
	for (uint32_t point = 0; point < recording->points.count; point++)
		if (sums[point].count || sums[point].weight)
			visit(context,
			      &(struct sample){ .point = point,
						.count = sums[point].count,
						.weight = sums[point].weight },
			      1);
	return true;
}

/* Whether the filter, or what is done to a hit on its way, looks beyond a sample's point. */
static bool needs_whole_samples(const struct visit *visit, const struct filter *filter)
{
	return filter->processes || filter->threads || filter->marks || filter->some_cpus ||
	       filter->zoom.process || filter->zoom.thread || visit->charger || visit->wall_clock;
}

bool run_visit(struct run *run, const struct filter *filter, enum grain grain, hit_visitor *visitor,
	       void *context, GError **error)
{
	const struct recording *recording = run->recording;
	g_autofree struct point_state *points = g_new0(struct point_state, recording->points.count);
	g_autoptr(charger_t) charger =
		filter->call_counts ? NULL : charger_new(run, &filter->charge);
	struct visit visit = { .run = run,
			       .recording = recording,
			       .filter = filter,
			       .entries.run = run,
			       .wall_clock = event_type_of_kind(recording, KIND_WALL_CLOCK),
			       .charger = charger,
			       .idle_threads =
				       filter->idle >= IDLE_HIDE ? run_idle_threads(run) : NULL,
			       .points = points,
			       .visit = visitor,
			       .context = context };

	if ((filter->benchmarks || filter->find_benchmarks) && has_benchmarks(recording) &&
	    !(visit.benchmarks = run_benchmarks(run, error)))
		return false;
	for (uint32_t row = recording->names.blames.count; !filter->raw && --row > 0;) {
		struct point_state *point = &points[recording->names.blames.items[row].point];

		point->first_blame = row;
		point->blame_count++;
	}
	selection_init(&visit.selection, run, filter);

	__auto_type scan = recording_scan_totals;

	if (grain == GRAIN_TIMED || filter->from || filter->to || visit.benchmarks)
		scan = recording_scan;
	else if (grain <= (run_has_stacks(run) ? GRAIN_POINTS : GRAIN_STACKS) &&
		 !needs_whole_samples(&visit, filter))
		scan = scan_points;

	bool read = scan(recording, visit_samples, &visit, error);

	selection_free(&visit.selection);
	kernel_entries_free(&visit.entries);
	return read;
}

static bool is_exact(const struct recording *recording)
{
	bool exact = recording->points.count > 1 || recording->info.source == RUN_HEAP;

	for (uint32_t row = 1; exact && row < recording->points.count; row++) {
		const struct point *point = &recording->points.items[row];

		exact = point->flags & POINT_EXACT ||
			recording->event_types.items[point->event_type].cause == CAUSE_EXACT;
	}
	return exact;
}

static bool has_tagged_time(const struct recording *recording)
{
	for (uint32_t row = 1; recording->info.ibs && row < recording->points.count; row++) {
		const struct point *point = &recording->points.items[row];
		const struct event_type *type = &recording->event_types.items[point->event_type];

		if (point->flags & POINT_EXACT && type->cause == CAUSE_TIME &&
		    type->unit == UNIT_EVENTS)
			return true;
	}
	return false;
}

const char *profile_attribution(const struct profile *profile)
{
	for_each(run, &profile->runs)
		if (has_tagged_time(run->recording))
			return "tagged";
	for_each(run, &profile->runs)
		if (!is_exact(run->recording))
			return profile->filter->raw ? "raw" : "corrected";
	return "exact";
}
