#include "profile/idle.h"

#include "base/text.h"
#include "base/clock.h"
#include "profile/filter.h"
#include "profile/kernel_entries.h"

/* A thread is quiet if it runs for under 1/50 of its time. Under 1/10 of something is minor. */
enum { QUIET = 50, MINOR = 10 };
/* One that waits for a CPU for 1/4 of its time wants to work. */
enum { STARVED = 4 };
/* Starting and stopping take a few waits. A timer or a log hands over work a few times a second. */
enum { FEW_WAITS = 3, FEW_A_SECOND = 5 };
enum { WRAPPER_DEPTH = 3, WAIT_DEPTH = 10 };

enum wait_kind { WAIT_PARKED, WAIT_SLEEP, WAIT_INPUT, WAIT_CHILD, WAIT_JOIN, WAIT_STALLED };

/* Of a thread, in the last of its rows. */
struct activity {
	uint64_t observed, running, runnable, stalled, asleep, for_input, for_children, for_threads;
	uint64_t in_one_place; /* the most that it was blocked under one stack */
	uint64_t waits, inputs, handovers;
	uint32_t first_edge;
};

/* The time for which one thread was blocked until another woke it. */
struct edge {
	uint32_t waiter, waker; /* the key */
	uint64_t time;
	uint32_t next, wakes;
};

struct waiting_place {
	uint32_t thread, stack, location; /* the key */
	enum wait_kind kind;
	uint64_t time;
};

/* The processes of one name, as a server's workers and helpers are. */
struct program {
	uint32_t name; /* the key */
	uint32_t busiest;
	uint64_t pool_running; /* of its quiet threads that wake often */
};

struct survey {
	struct run *run;
	const struct recording *recording;
	struct activity *threads;
	TABLE(struct waiting_place) places;
	TABLE(struct edge) edges;
	TABLE(struct program) programs;
};

/* Whether the name of one of a wait's innermost callers holds any of the NULL-ended marks. */
static bool waits_in(const struct run *run, const struct hit *hit, unsigned most_depth,
		     const char *const *marks)
{
	const struct names *names = &run->recording->names;
	struct call call = { hit->sample.stack, hit->location };

	for (unsigned depth = 0; depth < most_depth && call.location; depth++) {
		uint32_t function =
			names->bodies.items[names->places.items[call.location].body].function;
		const char *name =
			recording_text(run->recording, names->functions.items[function].name);

		if (text_has_any_part(name, marks))
			return true;
		call = *run_call(run, call.caller);
	}
	return false;
}

/* Without the right to kernel names, the C library's function stands in for its system call. */
static bool calls(const struct run *run, const struct hit *hit, const char *const *marks)
{
	const char *call = pool_text(&run->system_calls, hit->system_call);

	return *call && strcmp(call, "[unknown]") != 0 ? text_has_any_part(call, marks)
						       : waits_in(run, hit, WRAPPER_DEPTH, marks);
}

static enum wait_kind wait_kind(const struct run *run, const struct hit *hit)
{
	/* clang-format off */
	static const char *const parking[] = {
		"futex", "epoll", "pause", "sigsuspend", "sigtimedwait", "accept", "restart_syscall",
		"cond_wait", "cond_timedwait", "cond_clockwait", "sem_wait", NULL
	};
	/* These may await the next job, or a reply in the middle of one. */
	static const char *const input[] = {
		"poll", "select", "recv", "msgrcv", "semop", "semtimedop", "io_getevents",
		"io_uring_enter", NULL
	};
	static const char *const sleeps[] = {
		"nanosleep", "usleep", "JVM_Sleep", "Thread.sleep", "Thread.Sleep", "time_sleep", NULL
	};
	static const char *const locks[] = {
		"lll_lock_wait", "mutex_lock", "mutex_timedlock", "rwlock", "lock_contended",
		"lock_slow", "LockSlow", "Monitor::enter", "AwareLock::Enter", "Lock.lock(", "take_gil",
		NULL
	};
	/* clang-format on */

	if (waits_in(run, hit, WAIT_DEPTH, locks))
		return WAIT_STALLED;
	if (waits_in(run, hit, WRAPPER_DEPTH, (const char *[]){ "runtime.sysmon", NULL }))
		return WAIT_PARKED;
	if (calls(run, hit, sleeps) || waits_in(run, hit, WAIT_DEPTH, sleeps))
		return WAIT_SLEEP;
	if (waits_in(run, hit, WRAPPER_DEPTH,
		     (const char *[]){ "pthread_join", "pthread_clockjoin", NULL }))
		return WAIT_JOIN;
	if (calls(run, hit, (const char *[]){ "wait4", "waitid", "waitpid", NULL }))
		return WAIT_CHILD;
	/* The kernel's own threads make no system calls. */
	if (calls(run, hit, parking) ||
	    (!hit->system_call && location_is_in_kernel(run->recording, hit->location)))
		return WAIT_PARKED;

	const char *call = pool_text(&run->system_calls, hit->system_call);

	/* Waits that have no stack are likewise harmless only if they are few. */
	return !strcmp(call, "read") || calls(run, hit, input) || !hit->sample.stack ? WAIT_INPUT
										     : WAIT_STALLED;
}

static struct waiting_place *place_of(struct survey *survey, uint32_t thread, const struct hit *hit)
{
	struct waiting_place place = { thread, hit->sample.stack, hit->location };
	uint32_t count = survey->places.count;
	uint32_t row =
		table_intern_key(&survey->places, &place, offsetof(struct waiting_place, kind));

	if (row == count)
		survey->places.items[row].kind = wait_kind(survey->run, hit);
	return &survey->places.items[row];
}

static void add_wait(struct survey *survey, uint32_t row, const struct hit *hit)
{
	const struct recording *recording = survey->recording;
	struct activity *thread = &survey->threads[row];
	uint32_t waker = recording->details.items[hit->sample.detail].waker;
	struct waiting_place *place = place_of(survey, row, hit);
	enum wait_kind kind = place->kind;

	place->time += hit->sample.weight;
	thread->in_one_place = MAX(thread->in_one_place, place->time);
	thread->for_input += kind == WAIT_INPUT ? hit->sample.weight : 0;
	thread->waits += hit->sample.count;
	thread->inputs += kind == WAIT_INPUT ? hit->sample.count : 0;
	thread->stalled += kind == WAIT_STALLED ? hit->sample.weight : 0;
	thread->asleep += kind == WAIT_SLEEP ? hit->sample.weight : 0;
	thread->for_children += kind == WAIT_CHILD ? hit->sample.weight : 0;
	thread->for_threads += kind == WAIT_JOIN ? hit->sample.weight : 0;
	/* A parent is woken by whichever of its child's threads happens to end last. */
	if (!recording->threads.items[waker].tid || kind == WAIT_CHILD)
		return;

	struct edge edge = { .waiter = row,
			     .waker = survey->run->last_rows[waker],
			     .next = thread->first_edge };
	uint32_t count = survey->edges.count;
	uint32_t found = table_intern_key(&survey->edges, &edge, offsetof(struct edge, time));

	if (found == count)
		thread->first_edge = found;
	survey->edges.items[found].time += hit->sample.weight;
	survey->edges.items[found].wakes += hit->sample.count;
	thread->handovers += hit->sample.count;
}

static void add_hit(void *context, const struct hit *hit)
{
	struct survey *survey = context;
	uint32_t row = survey->run->last_rows[hit->sample.thread];
	enum event_kind kind = survey->recording->event_types.items[hit->event_type].kind;

	if (kind == KIND_WALL_CLOCK)
		survey->threads[row].observed += hit->sample.weight;
	else if (kind == KIND_RUNNING)
		survey->threads[row].running += hit->sample.weight;
	else if (kind == KIND_RUNNABLE)
		survey->threads[row].runnable += hit->sample.weight;
	else if (kind == KIND_BLOCKED)
		add_wait(survey, row, hit);
}

static struct program *program_of(struct survey *survey, uint32_t thread)
{
	const struct recording *recording = survey->recording;
	struct program program = {
		.name = recording->processes.items[recording->threads.items[thread].process].name,
		.busiest = thread
	};
	uint32_t row = table_intern_key(&survey->programs, &program, sizeof(program.name));

	return &survey->programs.items[row];
}

/*
 * It hardly ran, and was not held up by a lock, a disk or a stream of input. Nor by a sleep, which
 * no job can end, and which may be a poll or a back-off. One that is often handed work must wait
 * in one place, for the next job: its other waits would be part of a job.
 */
static bool is_quiet(const struct activity *thread)
{
	uint64_t minor = thread->observed / MINOR;

	return thread->running < thread->observed / QUIET &&
	       thread->runnable < thread->observed / STARVED && thread->stalled < minor &&
	       (thread->asleep < minor || !thread->running) &&
	       (thread->inputs <= FEW_WAITS || thread->for_input < minor) &&
	       (thread->handovers <= FEW_WAITS + thread->observed / (SECOND / FEW_A_SECOND) ||
		thread->in_one_place > thread->observed - minor);
}

static bool is_main(const struct recording *recording, uint32_t row)
{
	const struct thread *thread = &recording->threads.items[row];

	return thread->tid == recording->processes.items[thread->process].pid;
}

/* Whether the work went on in another thread of its program, for about as long as it lived. */
static bool is_helper(struct survey *survey, uint32_t row)
{
	const struct program *program = program_of(survey, row);
	const struct activity *thread = &survey->threads[row];
	const struct activity *busiest = &survey->threads[program->busiest];
	uint64_t minor = thread->observed / MINOR;

	/* The program may be waiting for this input, if nothing else was left for it to do. */
	if (thread->for_input >= minor &&
	    (is_main(survey->recording, row) || busiest->observed < thread->observed - minor))
		return false;

	/* A pool's workers may each do little, but together they do the work. */
	uint64_t running = thread->waits > FEW_WAITS ? program->pool_running : thread->running;

	return thread->observed >= busiest->observed / 2 && running < busiest->running / MINOR;
}

static void find_candidates(struct survey *survey, bool *idle)
{
	const struct recording *recording = survey->recording;
	g_autofree bool *has_children = g_new0(bool, recording->processes.count);
	uint32_t ran = 0;

	for_each(process, &recording->processes)
		has_children[process->parent] = true;
	for (uint32_t row = 1; row < recording->threads.count; row++) {
		const struct activity *thread = &survey->threads[row];
		struct program *program = program_of(survey, row);

		if (thread->running > survey->threads[program->busiest].running)
			program->busiest = row;
		if (is_quiet(thread) && thread->waits > FEW_WAITS)
			program->pool_running += thread->running;
		ran += thread->running > 0;
	}
	for (uint32_t row = 1; row < recording->threads.count; row++) {
		const struct activity *thread = &survey->threads[row];
		uint64_t for_others =
			thread->for_threads + (has_children[recording->threads.items[row].process]
						       ? thread->for_children
						       : 0);

		/* The time of those whose end it awaits is there already. */
		idle[row] = is_quiet(thread) && ran > !!thread->running &&
			    (is_helper(survey, row) || !thread->running ||
			     for_others > thread->observed - thread->observed / MINOR);
	}
}

/* A thread holds up work if one that works waits long for it, or if a process's end does. */
static void keep_awaited(struct survey *survey, bool *idle)
{
	const struct recording *recording = survey->recording;
	ARRAY(uint32_t) waiters = { 0 };

	for (uint32_t row = 1; row < recording->threads.count; row++)
		if (!idle[row] || is_main(recording, row))
			array_push(&waiters, row);
	while (waiters.count) {
		uint32_t waiter = waiters.items[--waiters.count];

		for (uint32_t at = survey->threads[waiter].first_edge; at;
		     at = survey->edges.items[at].next) {
			const struct edge *edge = &survey->edges.items[at];
			/* The thread that calls exit() wakes every other once. */
			unsigned part = edge->wakes > 1 ? MINOR : 2;

			if (idle[edge->waker] &&
			    edge->time >= survey->threads[edge->waker].observed / part) {
				idle[edge->waker] = false;
				array_push(&waiters, edge->waker);
			}
		}
	}
	array_free(&waiters);
}

const bool *run_idle_threads(struct run *run)
{
	const struct recording *recording = run->recording;

	if (run->idle_threads || !event_type_of_kind(recording, KIND_WALL_CLOCK))
		return run->idle_threads;

	g_autofree struct activity *threads = g_new0(struct activity, recording->threads.count);
	struct survey survey = { .run = run, .recording = recording, .threads = threads };
	bool *idle = g_new0(bool, recording->threads.count);

	array_resize(&survey.edges, 1);
	/* If the samples cannot be read, the view itself will say so. */
	if (run_visit(run, &(struct filter){ .raw = true }, GRAIN_UNTIMED, add_hit, &survey,
		      NULL)) {
		find_candidates(&survey, idle);
		keep_awaited(&survey, idle);
	}
	for (uint32_t row = 1; row < recording->threads.count; row++)
		idle[row] = idle[run->last_rows[row]];
	table_free(&survey.places);
	table_free(&survey.edges);
	table_free(&survey.programs);
	return run->idle_threads = idle;
}

struct left_out {
	const struct run *run;
	bool *seen; /* of each thread */
	uint32_t wall_clock; /* its event type, if the filter wants it */
	uint64_t time;
	uint32_t threads;
	GHashTable *names;
	brief_list list;
};

static void add_left_out(void *context, const struct hit *hit)
{
	struct left_out *left_out = context;
	const struct run *run = left_out->run;
	uint32_t row = run->last_rows[hit->sample.thread];
	const char *name = recording_text(run->recording, run->thread_names[row]);

	/* A wait comes twice where wall-clock time is wanted too. */
	if (left_out->wall_clock && hit->event_type != left_out->wall_clock)
		return;
	left_out->time += hit->sample.weight;
	if (left_out->seen[row])
		return;
	left_out->seen[row] = true;
	left_out->threads++;
	if (g_hash_table_add(left_out->names, (char *)name))
		brief_list_add(&left_out->list, name);
}

void idle_note(struct profile *profile)
{
	g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
	struct left_out left_out = { .names = names };
	struct filter only = *profile->filter;

	only.idle = IDLE_ONLY;
	for_each(run, &profile->runs) {
		const struct recording *recording = run->recording;
		g_autofree bool *seen = g_new0(bool, recording->threads.count);

		left_out.run = run;
		left_out.seen = seen;
		left_out.wall_clock = event_type_of_kind(recording, KIND_WALL_CLOCK);
		if (!filter_wants_event_type(&only, recording, left_out.wall_clock))
			left_out.wall_clock = 0;
		if (run_idle_threads(run))
			run_visit(run, &only, GRAIN_UNTIMED, add_left_out, &left_out, NULL);
	}

	g_autofree char *list = brief_list_finish(&left_out.list);

	if (list)
		note_list_add(
			&profile->notes, "idle",
			"Set apart: %.2f s in which %s idle thread%s slept (%s). See --idle only.",
			(double)left_out.time / SECOND, text_count(left_out.threads).text,
			left_out.threads == 1 ? "" : "s", list);
}
