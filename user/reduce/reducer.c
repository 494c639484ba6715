#include "reduce/reducer.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/parallel.h"
#include "reduce/state.h"
#include "reduce/title.h"
#include "store/roll.h"
#include "store/writer.h"

enum { MOST_NESTED_MARKS = 1024, PREFETCH_PLACES = 6, THREADS_FOR_A_FILE = 4 };

#define RELIEF_INTERVAL (5 * MILLISECOND)

struct reducer *reducer_new(struct recording *recording, uint64_t origin, bool live)
{
	struct reducer *reducer = g_new(struct reducer, 1);

	*reducer = (struct reducer){ .recording = recording,
				     .origin = origin,
				     .own_pid = getpid(),
				     .modules = module_set_new(recording, origin, live) };
	tasks_init(&reducer->tasks, recording);
	reducer->locator = (struct locator){ .recording = recording,
					     .tasks = &reducer->tasks,
					     .modules = reducer->modules };
	reducer->stacks = stack_store_new(&reducer->locator);
	reducer->ahead = (struct ahead){
		.queue = &reducer->queue,
		.tasks = &reducer->tasks,
		.store = reducer->stacks,
		.live = live,
		.threads = live ? 0 : MIN(THREADS_FOR_A_FILE, parallel_width()),
		.since = origin,
	};
	reducer->changed_code = changed_code_new(reducer->modules);
	return reducer;
}

void reducer_free(struct reducer *reducer)
{
	if (!reducer)
		return;
	queue_free(&reducer->queue);
	ahead_free(&reducer->ahead);
	tasks_free(&reducer->tasks);
	stack_store_free(reducer->stacks);
	module_set_free(reducer->modules);
	g_free(reducer->changed_code);
	locator_free(&reducer->locator);
	path_keeper_free(&reducer->paths);
	g_free(reducer);
}

void reducer_begin_at(struct reducer *reducer, uint64_t origin, uint64_t wall_clock)
{
	reducer->origin = reducer->modules->origin = origin;
	reducer->modules->wall_clock_ahead = wall_clock - origin;
}

void reducer_search(struct reducer *reducer, const struct search_paths *search)
{
	reducer->modules->search = search;
}

void reducer_follow(struct reducer *reducer, uint32_t pid, bool from_exec)
{
	reducer->tasks.follow_all = false;
	tasks_get(&reducer->tasks, pid, pid)->program->following =
		from_exec ? FOLLOWED_FROM_EXEC : FOLLOWED;
}

void reducer_choose_threads(struct reducer *reducer, thread_chooser *choose, void *context)
{
	reducer->tasks.choose = choose;
	reducer->tasks.chooser = context;
}

uint64_t reducer_doubted(const struct reducer *reducer)
{
	return reducer->tasks.doubted_samples;
}

void reducer_keep_arguments(struct reducer *reducer)
{
	reducer->tasks.keeps_arguments = true;
}

void reducer_observe(struct reducer *reducer, reducer_observer *observe, void *context)
{
	reducer->observe = observe;
	reducer->observer = context;
}

void reducer_keep_paths(struct reducer *reducer, unsigned depth)
{
	reducer->paths.depth = depth;
}

static void tell_observer(struct reducer *reducer, const struct record *record)
{
	const struct task *task =
		reducer->observe ? tasks_find(&reducer->tasks, record->tid) : NULL;

	if (task && task->program->pid == record->pid &&
	    tasks_follow(&reducer->tasks, task->program))
		reducer->observe(reducer->observer, record, task->program);
}

/* A thread that will be followed by the time its sample comes up is not yet known at all. */
static bool is_bystander(struct reducer *reducer, uint32_t tid)
{
	const struct task *task =
		reducer->tasks.follow_all ? NULL : tasks_find(&reducer->tasks, tid);

	return task && !task->exited && task->program->following == NOT_FOLLOWED;
}

void reducer_add(struct reducer *reducer, const struct record *record)
{
	/* Sampling by CPU copies everybody's stacks. Holding them would be much of our cost. */
	if (record->type == RECORD_SAMPLE && record->sample.stack_size > CHAIN_HELP_BYTES &&
	    is_bystander(reducer, record->tid)) {
		struct record light = *record;

		light.sample.stack_size = CHAIN_HELP_BYTES;
		queue_add(&reducer->queue, &light);
		return;
	}
	queue_add(&reducer->queue, record);
}

void reducer_on_delay(struct reducer *reducer, void (*relieve)(void *context), void *context)
{
	reducer->relief.call = relieve;
	reducer->relief.context = context;
}

/* A collector that is always behind must lose samples, and not hoard them. */
static void relieve_if_due(struct reducer *reducer)
{
	enum { MOST_WAITING = 20000 };

	if (!reducer->relief.call || clock_now() < reducer->relief.due)
		return;
	if (reducer->queue.entries.count - reducer->queue.taken < MOST_WAITING)
		reducer->relief.call(reducer->relief.context);
	reducer->relief.due = clock_now() + RELIEF_INTERVAL;
}

static uint32_t detail_of(struct reducer *reducer, struct program *program,
			  const struct sample_record *sample)
{
	if (!sample->data_address && !sample->latency && !sample->level)
		return 0;

	struct detail detail = { .latency = sample->latency,
				 .level = sample->level,
				 .is_store = !!(sample->flags & SAMPLE_STORE) };

	if (sample->data_address)
		detail.data = locate_data(&reducer->locator, program, sample->data_address);
	return table_intern(&reducer->recording->details, detail);
}

struct sample reducer_sample(struct reducer *reducer, struct task *task,
			     const struct record *record)
{
	struct program *program = task->program;
	const struct record *coming = queue_coming(&reducer->queue, PREFETCH_PLACES);

	/* A process that was there before us is looked at only once it turns out to run. */
	if (!program->row)
		for_each(mapping, &program->space.mappings) {
			module_set_open(reducer->modules, mapping, program->pid);
			relieve_if_due(reducer);
		}
	if (record->time > task->title_due && reducer->ahead.live)
		title_look(task, reducer->tasks.keeps_arguments);
	if (program->space.watched)
		changed_code_check(reducer->changed_code, program, record);

	struct sample sample = {
		.thread = task_row(&reducer->tasks, task),
		.cpu = MIN(record->cpu, MOST_CPUS - 1),
		.mark = reducer_mark_of(reducer, task),
		.count = 1,
		.weight = record->sample.weight,
		.time = record->time - MIN(record->time, reducer->origin),
	};

	if (coming && coming->type == RECORD_SAMPLE)
		locate_soon(&reducer->locator, program, coming->sample.ip);
	sample.point = locate_point(&reducer->locator, program, &record->sample);
	sample.stack = stack_store_add(reducer->stacks, program, record, reducer->scouted);
	sample.detail = detail_of(reducer, program, &record->sample);
	if (program->jit_module && reducer->observe)
		reducer->observe(reducer->observer, record, program);
	return sample;
}

static bool is_wanted(struct tasks *tasks, struct task *task, const struct record *record)
{
	if (!tasks->choose || record->sample.flags & SAMPLE_CHOSEN)
		return tasks_follow(tasks, task->program);
	tasks_ask_chooser(tasks, task, record->time);

	bool doubted = record->time < task->doubted_until;

	tasks->doubted_samples += doubted;
	return !doubted && tasks_keep(tasks, task);
}

void reducer_take(struct reducer *reducer, const struct record *record)
{
	if (reducer->borrowing) {
		queue_lend(&reducer->queue, record);
		return;
	}

	struct task *task = tasks_get(&reducer->tasks, record->pid, record->tid);
	uint64_t time =
		record->sample.event_type == reducer->timed_event_type ? record->sample.weight : 0;

	if (!is_wanted(&reducer->tasks, task, record)) {
		reducer->timed.before_exec += task->program->following ? time : 0;
		return;
	}

	struct sample sample = reducer_sample(reducer, task, record);

	writer_add(reducer->recording, &sample);
	reducer->kept++;
	if (record->pid && record->pid != reducer->own_pid)
		cpus_add(&reducer->busy_cpus, sample.cpu);
	reducer->timed.kept += time;
	reducer->timed.after_exit += task->exited ? time : 0;
	waits_sampled(reducer, task, record, &sample);
	if (!record->sample.branch_count)
		return;
	path_keeper_add(&reducer->paths, &reducer->locator, task->program, &record->sample,
			&sample);
	stack_store_estimate_calls(reducer->stacks, task->program, record, sample);
}

static void on_mapping(struct reducer *reducer, const struct record *record)
{
	struct space *space = record->map.kind == MODULE_KERNEL ? &reducer->locator.kernel_image
								: &reducer->locator.kernel;
	bool wait = !record->time;

	if (record->pid != KERNEL_PID) {
		struct program *program =
			tasks_get(&reducer->tasks, record->pid, record->tid)->program;

		if (!reducer->tasks.follow_all && !program->following)
			return;
		space = &program->space;
	}
	if (record->type == RECORD_UNMAP) {
		space_unmap(space, record->map.start, record->map.start + record->map.size);
		return;
	}

	struct mapping mapping = module_set_map(reducer->modules, record, wait);

	changed_code_map(reducer->changed_code, space, record, mapping);
	tell_observer(reducer, record);
}

static void on_mark(struct reducer *reducer, const struct record *record)
{
	if (!record->tid) {
		reducer->mark = recording_string(reducer->recording, record->name);
		return;
	}

	struct task *task = tasks_get(&reducer->tasks, record->pid, record->tid);

	if (record->type != RECORD_MARK_PUSH && task->marks.count)
		task->marks.count--;
	if (record->name && *record->name && task->marks.count < MOST_NESTED_MARKS)
		array_push(&task->marks, recording_string(reducer->recording, record->name));
}

static void process(void *context, const struct record *record)
{
	struct reducer *reducer = context;

	if (reducer->feeder)
		reducer->feeder->feed(reducer->feeder, record->time);
	switch (record->type) {
	case RECORD_SAMPLE:
		if (reducer->ahead.threads && sample_has_stack(&record->sample))
			reducer->scouted = ahead_stack(&reducer->ahead);
		reducer_take(reducer, record);
		reducer->scouted = NULL;
		break;
	case RECORD_MAP:
	case RECORD_UNMAP:
		on_mapping(reducer, record);
		break;
	case RECORD_MAPS_LOST:
		tasks_forget_mappings(&reducer->tasks);
		break;
	case RECORD_FORK:
	case RECORD_EXEC:
	case RECORD_RENAME:
	case RECORD_EXIT:
		reducer->timed.ended_threads +=
			record->type == RECORD_EXIT && !is_bystander(reducer, record->tid);
		waits_update_tasks(reducer, record);
		tell_observer(reducer, record);
		break;
	case RECORD_SWITCH_OUT:
	case RECORD_SWITCH_IN:
	case RECORD_WAKE:
	case RECORD_WAIT_STACK:
	case RECORD_WAIT_SEEN:
	case RECORD_WAITS_BEGIN:
	case RECORD_WAITS_END:
		waits_take(reducer, record);
		break;
	case RECORD_MARK:
	case RECORD_MARK_PUSH:
	case RECORD_MARK_POP:
		on_mark(reducer, record);
		break;
	default:
		break;
	}
	relieve_if_due(reducer);
}

void reducer_offer(struct reducer *reducer, struct feeder *feeder)
{
	reducer->feeder = feeder;
}

static void finish_feeding(struct reducer *reducer, bool all)
{
	struct feeder *feeder = g_steal_pointer(&reducer->feeder);

	if (feeder)
		feeder->finish(feeder, all);
}

void reducer_defer(struct reducer *reducer)
{
	finish_feeding(reducer, true);
}

void reducer_flush(struct reducer *reducer, uint64_t horizon)
{
	uint64_t kept = reducer->kept;

	reducer->relief.due = clock_now() + RELIEF_INTERVAL;
	if (reducer->feeder && reducer->ahead.threads) {
		reducer->borrowing = true;
		reducer->feeder->feed(reducer->feeder, horizon);
		reducer->borrowing = false;
	}
	queue_take(&reducer->queue, horizon, process, reducer);
	if (reducer->feeder)
		reducer->feeder->feed(reducer->feeder, horizon);
	finish_feeding(reducer, false);
	ahead_end_round(&reducer->ahead, reducer->kept - kept, horizon);
	stack_store_account(reducer->stacks);
	/* Naming comes next, and can use the memory. */
	if (horizon == UINT64_MAX && !reducer->queue.entries.count)
		queue_free(&reducer->queue);
}

uint64_t reducer_kept(const struct reducer *reducer)
{
	return reducer->kept;
}

void reducer_take_busy_cpus(struct reducer *reducer, struct cpus *busy)
{
	*busy = reducer->busy_cpus;
	reducer->busy_cpus = (struct cpus){ 0 };
}

void reducer_time(struct reducer *reducer, uint32_t event_type)
{
	reducer->timed_event_type = event_type;
}

struct timed reducer_timed(const struct reducer *reducer)
{
	return reducer->timed;
}

bool reducer_follows(struct reducer *reducer, uint32_t pid)
{
	const struct task *task = tasks_find(&reducer->tasks, pid);

	return reducer->tasks.follow_all || (task && task->program->following != NOT_FOLLOWED);
}

void reducer_list_followed(const struct reducer *reducer, process_visitor *visit, void *context)
{
	GHashTableIter tasks;
	const struct task *task;

	g_hash_table_iter_init(&tasks, reducer->tasks.by_tid);
	while (g_hash_table_iter_next(&tasks, NULL, (void **)&task))
		if (task->program->following && task->tid == task->program->pid)
			visit(context, task->tid, task->exited);
}

int reducer_module_file(const struct reducer *reducer, uint32_t module)
{
	return module_set_file(reducer->modules, module);
}

int *reducer_module_files(const struct reducer *reducer)
{
	int *files = g_new(int, reducer->recording->modules.count);

	for (uint32_t i = 0; i < reducer->recording->modules.count; i++)
		files[i] = reducer_module_file(reducer, i);
	return files;
}

void reducer_visit_rows(struct reducer *reducer, const struct roll *roll)
{
	tasks_visit_rows(&reducer->tasks, roll);
	space_visit_rows(&reducer->locator.kernel, roll);
	space_visit_rows(&reducer->locator.kernel_image, roll);
	roll_keep(roll, CHUNK_STRINGS, &reducer->mark);
	roll_follow(roll, CHUNK_THREADS, &reducer->waits.interrupt);
	if (roll_is_done(roll)) {
		locator_forget_rows(&reducer->locator);
		path_keeper_free(&reducer->paths);
		stack_store_forget_rows(reducer->stacks);
	}
	module_set_visit_rows(reducer->modules, roll);
}
