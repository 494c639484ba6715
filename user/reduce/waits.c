#include "reduce/waits.h"

#include "base/clock.h"
#include "reduce/state.h"
#include "store/roll.h"
#include "store/writer.h"
#include "system/file.h"

/* A thread that is woken as it goes to sleep leaves the CPU within this time, or not at all. */
#define LEAVING MILLISECOND

void reducer_expect_waits(struct reducer *reducer, bool with_wakes)
{
	static const struct {
		const char *name;
		enum event_kind kind;
	} kinds[] = { { "wall-clock", KIND_WALL_CLOCK },
		      { "running", KIND_RUNNING },
		      { "blocked", KIND_BLOCKED },
		      { "runnable", KIND_RUNNABLE } };
	struct recording *recording = reducer->recording;

	recording->info.has_waits = true;
	reducer->waits.with_wakes = with_wakes;
	reducer->waits.wall_clock = recording->event_types.count;
	for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
		struct event_type event_type = { .name = recording_string(recording, kinds[i].name),
						 .unit = UNIT_NANOSECONDS,
						 .kind = kinds[i].kind,
						 .cause = kinds[i].kind == KIND_RUNNING
								  ? CAUSE_TIME
								  : CAUSE_EXACT };

		array_push(&recording->event_types, event_type);
	}
}

/* The event types follow the wall-clock one in the order of the states. */
static uint32_t event_type_of(const struct reducer *reducer, enum thread_state state)
{
	return reducer->waits.wall_clock + state;
}

static bool is_observed(const struct reducer *reducer, const struct task *task)
{
	return task && task->tid && task->clock.state != STATE_GONE && !task->exited &&
	       tasks_keep(&reducer->tasks, task);
}

/* `place` gives the point, stack and detail. */
static void write_time(struct reducer *reducer, struct task *task, enum thread_state state,
		       struct sample place, uint64_t start, uint64_t length)
{
	struct recording *recording = reducer->recording;
	struct point point = recording->points.items[place.point];

	if (!length)
		return;
	if (point.event_type != event_type_of(reducer, state)) {
		point.event_type = event_type_of(reducer, state);
		point.flags |= place.point ? 0 : POINT_EXACT;
		place.point = table_intern(&recording->points, point);
	}
	place.thread = task_row(&reducer->tasks, task);
	place.cpu = task->clock.cpu;
	place.mark = reducer_mark_of(reducer, task);
	place.count = 1;
	place.weight = length;
	place.time = start - MIN(start, reducer->origin);
	if (state != STATE_RUNNING)
		roll_cut_wait(&place, recording->info.rolled_off);
	writer_add(recording, &place);
}

/* Accounts for the time up to now, as spent in the present state. */
static void settle(struct reducer *reducer, struct task *task, uint64_t now, uint32_t waker)
{
	struct recording *recording = reducer->recording;
	struct thread_clock *clock = &task->clock;
	uint64_t since = clock->since ?: now, length = now - MIN(since, now);
	struct sample place = clock->wait;

	clock->since = MAX(since, now);
	if (clock->state == STATE_RUNNING) {
		clock->ran += length;
		return;
	}
	if (waker) {
		struct detail detail = recording->details.items[place.detail];

		detail.waker = waker;
		place.detail = table_intern(&recording->details, detail);
	}
	write_time(reducer, task, clock->state, place, since, length);
}

/* A thread's first record shows what it had been doing until then. */
static void presume(struct task *task, enum thread_state state)
{
	if (task->clock.state == STATE_UNKNOWN)
		task->clock.state = state;
}

static void write_running(struct reducer *reducer, struct task *task, uint64_t now)
{
	struct thread_clock *clock = &task->clock;

	write_time(reducer, task, STATE_RUNNING, clock->last_sample, now, clock->ran);
	clock->ran = 0;
}

static void stop_clock(struct reducer *reducer, struct task *task, uint64_t now)
{
	if (now < task->doubted_until)
		return;
	presume(task, task->clock.looked_busy ? STATE_RUNNING : STATE_BLOCKED);
	settle(reducer, task, now, 0);
	write_running(reducer, task, now);
}

void waits_sampled(struct reducer *reducer, struct task *task, const struct record *record,
		   const struct sample *sample)
{
	if (!reducer->waits.observing || !is_observed(reducer, task) ||
	    record->time < task->doubted_until ||
	    reducer->recording->event_types.items[record->sample.event_type].cause != CAUSE_TIME)
		return;
	presume(task, STATE_RUNNING);
	if (task->clock.state != STATE_RUNNING)
		return; /* in the middle of a switch */
	task->clock.last_sample = (struct sample){ .point = sample->point, .stack = sample->stack };
	task->clock.cpu = sample->cpu;
	settle(reducer, task, record->time, 0);
	write_running(reducer, task, record->time);
}

static void take_stack(struct reducer *reducer, struct task *task, struct record record)
{
	record.sample.event_type = event_type_of(reducer, STATE_BLOCKED);
	record.sample.flags |= SAMPLE_EXACT;
	task->clock.wait = reducer_sample(reducer, task, &record);
}

static void on_stack(struct reducer *reducer, struct task *task, const struct record *record)
{
	if (!record->sample.ip)
		return;
	take_stack(reducer, task, *record);

	uint32_t needed = stack_store_bytes_needed(reducer->stacks);

	reducer->waits.depth = MAX(reducer->waits.depth, needed ?: 1);
	task->clock.lacks_call = record->sample.flags & SAMPLE_LEAN;
	task->clock.lacks_callers =
		task->clock.lacks_call && !record->sample.user_depth && needed == UINT32_MAX;
}

uint32_t reducer_take_wait_depth(struct reducer *reducer)
{
	uint32_t depth = reducer->waits.depth;

	reducer->waits.depth = 0;
	return depth;
}

static bool is_lacking(const struct thread_clock *clock)
{
	return !clock->wait.point || clock->lacks_call;
}

/* What /proc showed holds only if the thread has not run since the look began. */
static void on_look(struct reducer *reducer, struct task *task, const struct record *record)
{
	struct thread_clock *clock = &task->clock;

	if (clock->state == STATE_UNKNOWN) {
		clock->cpu = record->cpu;
		clock->looked_busy = record->sample.flags & SAMPLE_PREEMPTED;
		if (record->sample.flags & SAMPLE_ZOMBIE)
			clock->state = STATE_GONE;
		else if (!clock->looked_busy)
			clock->state = STATE_BLOCKED;
	} else if (clock->since > record->sample.weight) {
		return;
	}
	if (clock->state != STATE_BLOCKED || !is_lacking(clock) || !record->sample.ip)
		return;
	if (!clock->wait.point || clock->lacks_callers)
		take_stack(reducer, task, *record);

	struct detail detail = { .system_call =
					 recording_string(reducer->recording, record->name) };

	clock->wait.detail = table_intern(&reducer->recording->details, detail);
}

static void on_switch_out(struct reducer *reducer, struct task *task, const struct record *record)
{
	struct thread_clock *clock = &task->clock;

	presume(task, STATE_RUNNING);
	settle(reducer, task, record->time, 0);
	clock->state = record->sample.flags & SAMPLE_PREEMPTED ? STATE_RUNNABLE : STATE_BLOCKED;
	clock->woken_early &= record->time - clock->woken_at < LEAVING;
	clock->looked_at = false;
}

static void on_switch_in(struct reducer *reducer, struct task *task, const struct record *record)
{
	struct thread_clock *clock = &task->clock;

	presume(task, reducer->waits.with_wakes ? STATE_RUNNABLE : STATE_BLOCKED);
	if (clock->state == STATE_BLOCKED && clock->woken_early)
		clock->state = STATE_RUNNABLE;
	clock->cpu = record->cpu;
	settle(reducer, task, record->time, 0);
	clock->state = STATE_RUNNING;
	clock->wait = (struct sample){ 0 };
	clock->woken_early = false;
}

static uint32_t waker_of(struct reducer *reducer, const struct record *record)
{
	struct recording *recording = reducer->recording;

	if (record->wake.by_interrupt || !record->tid) {
		if (!reducer->waits.interrupt) {
			struct thread thread = { .name = recording_string(recording,
									  "[interrupt]") };

			reducer->waits.interrupt = table_intern(&recording->threads, thread);
		}
		return reducer->waits.interrupt;
	}

	struct task *waker = tasks_get(&reducer->tasks, record->pid, record->tid);

	if (!waker->row && !*waker->name) {
		g_autofree char *name = file_text("/proc/%u/comm", record->tid);

		g_strlcpy(waker->name, name ?: "", sizeof(waker->name));
	}
	return task_row(&reducer->tasks, waker);
}

static void on_wake(struct reducer *reducer, struct task *task, const struct record *record)
{
	struct thread_clock *clock = &task->clock;

	presume(task, STATE_BLOCKED);
	if (clock->state == STATE_BLOCKED) {
		settle(reducer, task, record->time, waker_of(reducer, record));
		clock->state = STATE_RUNNABLE;
	} else if (clock->state == STATE_RUNNING) {
		clock->woken_early = true;
		clock->woken_at = record->time;
	}
}

static void on_edge(struct reducer *reducer, const struct record *record)
{
	GHashTableIter all;
	struct task *task;

	reducer->waits.observing = record->type == RECORD_WAITS_BEGIN;
	g_hash_table_iter_init(&all, reducer->tasks.by_tid);
	while (g_hash_table_iter_next(&all, NULL, (void **)&task)) {
		if (reducer->waits.observing) {
			task->clock.since = record->time;
		} else if (is_observed(reducer, task)) {
			stop_clock(reducer, task, record->time);
			task->clock = (struct thread_clock){ 0 };
		}
	}
}

void waits_take(struct reducer *reducer, const struct record *record)
{
	if (record->type == RECORD_WAITS_BEGIN || record->type == RECORD_WAITS_END) {
		on_edge(reducer, record);
		return;
	}

	struct task *task =
		tasks_find(&reducer->tasks,
			   record->type == RECORD_WAKE ? record->wake.woken_tid : record->tid);

	if (!task)
		return;
	tasks_ask_chooser(&reducer->tasks, task, record->time);
	if (!reducer->waits.observing || !is_observed(reducer, task) ||
	    record->time < task->doubted_until)
		return;
	if (record->type == RECORD_SWITCH_OUT)
		on_switch_out(reducer, task, record);
	else if (record->type == RECORD_SWITCH_IN)
		on_switch_in(reducer, task, record);
	else if (record->type == RECORD_WAKE)
		on_wake(reducer, task, record);
	else if (record->type == RECORD_WAIT_STACK)
		on_stack(reducer, task, record);
	else
		on_look(reducer, task, record);
}

/* At a fork or an exec. */
static void start_clock(struct task *task, const struct record *record)
{
	if (record->time >= task->doubted_until)
		task->clock =
			(struct thread_clock){ .state = record->type == RECORD_FORK ? STATE_RUNNABLE
										    : STATE_RUNNING,
					       .since = record->time,
					       .cpu = record->cpu };
}

void waits_update_tasks(struct reducer *reducer, const struct record *record)
{
	struct task *task = tasks_find(&reducer->tasks, record->tid);
	bool ends = record->type == RECORD_EXIT || record->type == RECORD_EXEC;

	if (ends && reducer->waits.observing && is_observed(reducer, task)) {
		presume(task, STATE_RUNNING);
		stop_clock(reducer, task, record->time);
	}
	tasks_update(&reducer->tasks, record);
	if (reducer->waits.observing &&
	    (record->type == RECORD_FORK || record->type == RECORD_EXEC))
		start_clock(tasks_find(&reducer->tasks, record->tid), record);
}

void reducer_list_unseen_waits(struct reducer *reducer,
			       void (*look)(struct reducer *reducer, uint32_t pid, uint32_t tid))
{
	GHashTableIter all;
	struct task *task;

	g_hash_table_iter_init(&all, reducer->tasks.by_tid);
	while (g_hash_table_iter_next(&all, NULL, (void **)&task)) {
		struct thread_clock *clock = &task->clock;

		if (clock->looked_at || !is_lacking(clock) || !is_observed(reducer, task) ||
		    (clock->state != STATE_UNKNOWN && clock->state != STATE_BLOCKED))
			continue;
		clock->looked_at = true;
		look(reducer, task->program->pid, task->tid);
	}
}
