#include "reduce/tasks.h"

#include "base/clock.h"
#include "store/roll.h"
#include "store/writer.h"

/* A thread is still sampled after its exit record, for as long as freeing its memory takes. */
#define AFTERLIFE (30 * SECOND)

/* Only so many keep their mappings for that, or a server that forks would fill the memory. */
enum { MOST_DEAD_SPACES = 256 };

#define KEY(id) GUINT_TO_POINTER(id)

void tasks_init(struct tasks *tasks, struct recording *recording)
{
	*tasks = (struct tasks){ .recording = recording,
				 .by_tid = g_hash_table_new(NULL, NULL),
				 .programs_by_pid = g_hash_table_new(NULL, NULL),
				 .follow_all = true };
}

static void remove_from_dead(struct tasks *tasks, struct program *program)
{
	if (g_steal_pointer(&program->among_dead.data))
		g_queue_unlink(&tasks->dead, &program->among_dead);
}

static void leave_program(struct tasks *tasks, struct task *task)
{
	struct program *program = g_steal_pointer(&task->program);

	if (!program)
		return;
	program->living -= !task->exited;
	if (--program->task_count)
		return;
	remove_from_dead(tasks, program);
	if (g_hash_table_lookup(tasks->programs_by_pid, KEY(program->pid)) == program)
		g_hash_table_remove(tasks->programs_by_pid, KEY(program->pid));
	space_clear(&program->space);
	jit_frames_free(program->jit_frames);
	g_free(program);
}

static gboolean free_if_gone(void *tid, void *value, void *context)
{
	struct tasks *tasks = context;
	struct task *task = value;

	if (tasks->next_sweep != UINT64_MAX &&
	    (!task->exited || task->exited + AFTERLIFE > tasks->next_sweep))
		return FALSE;
	leave_program(tasks, task);
	array_free(&task->marks);
	g_free(task);
	return TRUE;
}

static void sweep(struct tasks *tasks, uint64_t now)
{
	tasks->next_sweep = now;
	g_hash_table_foreach_remove(tasks->by_tid, free_if_gone, tasks);
	tasks->next_sweep = now + AFTERLIFE;
	tasks->last_found = NULL;
}

void tasks_free(struct tasks *tasks)
{
	sweep(tasks, UINT64_MAX);
	g_hash_table_unref(tasks->by_tid);
	g_hash_table_unref(tasks->programs_by_pid);
}

static struct program *begin_program(struct tasks *tasks, uint32_t pid, uint64_t start,
				     const char *name)
{
	struct program *program = g_new(struct program, 1);

	*program = (struct program){ .pid = pid, .start = start };
	g_strlcpy(program->name, name, sizeof(program->name));
	g_hash_table_insert(tasks->programs_by_pid, KEY(pid), program);
	return program;
}

struct task *tasks_find_shared(const struct tasks *tasks, uint32_t tid)
{
	return g_hash_table_lookup(tasks->by_tid, KEY(tid));
}

struct task *tasks_find(struct tasks *tasks, uint32_t tid)
{
	if (!tasks->last_found || tasks->last_found->tid != tid)
		tasks->last_found = tasks_find_shared(tasks, tid);
	return tasks->last_found;
}

/* Whoever had this tid before is gone. */
static struct task *begin_task(struct tasks *tasks, struct program *program, uint32_t tid,
			       const char *name)
{
	struct task *task = tasks_find(tasks, tid),
		    begun = { .program = program,
			      .tid = tid,
			      .title_due = tid && tid == program->pid ? 0 : UINT64_MAX };

	g_strlcpy(begun.name, name, sizeof(begun.name));
	program->task_count++;
	program->living++;
	remove_from_dead(tasks, program);
	if (task) {
		leave_program(tasks, task);
		array_free(&task->marks);
	} else {
		task = g_new(struct task, 1);
		g_hash_table_insert(tasks->by_tid, KEY(tid), task);
	}
	*task = begun;
	return task;
}

struct task *tasks_get(struct tasks *tasks, uint32_t pid, uint32_t tid)
{
	struct task *task = tasks_find(tasks, tid);

	if (task && task->program->pid == pid)
		return task;

	struct program *program = g_hash_table_lookup(tasks->programs_by_pid, KEY(pid));

	if (!program)
		program = begin_program(tasks, pid, 0, pid ? "" : "[idle]");
	return begin_task(tasks, program, tid, program->name);
}

void tasks_ask_chooser(struct tasks *tasks, struct task *task, uint64_t time)
{
	if (!tasks->choose || (task->asked_at && time <= task->asked_at))
		return;

	bool was_asked = task->asked_at, was_chosen = task->chosen;

	task->asked_at = clock_now();
	if (!tasks->choose(tasks->chooser, task->program->pid, task->tid, &task->chosen) &&
	    was_chosen) {
		task->doubted_until = UINT64_MAX;
	} else if (was_asked && task->chosen != was_chosen) {
		task->doubted_until = clock_now();
		task->clock = (struct thread_clock){ 0 };
	}
}

/* A thread that has gone before anyone could look at it is taken to be like its origin. */
static void inherit_choice(struct tasks *tasks, struct task *task, const struct task *origin,
			   uint64_t time)
{
	if (!tasks->choose)
		return;
	task->chosen = origin->chosen;
	/* That its origin has gone casts no doubt on this one. */
	task->doubted_until = origin->doubted_until == UINT64_MAX ? 0 : origin->doubted_until;
	task->asked_at = 1; /* long ago */
	tasks_ask_chooser(tasks, task, time);
}

static void on_fork(struct tasks *tasks, const struct record *record)
{
	struct task *creator = tasks_get(tasks, record->fork.parent_pid, record->fork.parent_tid);
	struct program *parent = creator->program, *program = parent;

	if (record->pid != parent->pid) {
		program = begin_program(tasks, record->pid, record->time, parent->name);
		program->following = parent->following;
		program->parent_row = parent->row;
		program->jit_frames = jit_frames_fork(parent->jit_frames, record->time);
		space_fork(&program->space, &parent->space);
		/* A short-lived child must not be the one to open its parent's files. */
		if (!parent->row)
			space_unshare(&program->space);
	}
	tasks_ask_chooser(tasks, creator, record->time);

	struct task origin = *creator;

	inherit_choice(tasks, begin_task(tasks, program, record->tid, creator->name), &origin,
		       record->time);
}

static void on_exec(struct tasks *tasks, const struct record *record)
{
	const struct program *old = g_hash_table_lookup(tasks->programs_by_pid, KEY(record->pid));
	struct program *program =
		begin_program(tasks, record->pid, record->time, record->name ?: "");

	if (old) {
		program->following = old->following ? FOLLOWED : NOT_FOLLOWED;
		program->parent_row = old->parent_row;
	}

	const struct task *before = tasks_find(tasks, record->tid);
	struct task origin = before ? *before : (struct task){ 0 };
	struct task *task = begin_task(tasks, program, record->tid, program->name);

	/* Roles are for a server's children; a program that was started has its own name. */
	task->title_due = UINT64_MAX;
	inherit_choice(tasks, task, &origin, record->time);
}

static void on_rename(struct tasks *tasks, const struct record *record)
{
	struct task *task = tasks_get(tasks, record->pid, record->tid);
	struct program *program = task->program;

	g_strlcpy(task->name, record->name, sizeof(task->name));
	task->row = 0;
	tasks_ask_chooser(tasks, task, record->time);
	if (record->pid == record->tid && !program->row)
		g_strlcpy(program->name, record->name, sizeof(program->name));
}

static void on_exit_of(struct tasks *tasks, struct task *task, uint64_t time)
{
	struct program *program = task->program;
	bool was_last = !task->exited && !--program->living;

	task->exited = time ?: 1;

	/* Without its first thread's exit, there may be others that have not been seen. */
	const struct task *first = was_last ? tasks_find(tasks, program->pid) : NULL;

	if (!first || first->program != program)
		return;
	program->among_dead.data = program;
	g_queue_push_tail_link(&tasks->dead, &program->among_dead);
	if (tasks->dead.length > MOST_DEAD_SPACES) {
		struct program *oldest = g_queue_peek_head(&tasks->dead);

		space_clear(&oldest->space);
		remove_from_dead(tasks, oldest);
	}
}

void tasks_update(struct tasks *tasks, const struct record *record)
{
	if (record->type == RECORD_FORK) {
		on_fork(tasks, record);
	} else if (record->type == RECORD_EXEC) {
		on_exec(tasks, record);
	} else if (record->type == RECORD_RENAME) {
		on_rename(tasks, record);
	} else if (tasks_find(tasks, record->tid)) {
		on_exit_of(tasks, tasks->last_found, record->time);
		if (record->time > tasks->next_sweep)
			sweep(tasks, record->time);
	}
}

static void forget_mappings(void *pid, void *program, void *unused)
{
	space_clear(&((struct program *)program)->space);
}

void tasks_forget_mappings(struct tasks *tasks)
{
	g_hash_table_foreach(tasks->programs_by_pid, forget_mappings, NULL);
}

uint32_t program_row(struct tasks *tasks, struct program *program)
{
	if (!program->row) {
		struct process process = { .start = program->start,
					   .pid = program->pid,
					   .name = recording_string(tasks->recording,
								    program->name),
					   .parent = program->parent_row,
					   .serial = ++tasks->serial };

		program->row = tasks->recording->processes.count;
		array_push(&tasks->recording->processes, process);
	}
	return program->row;
}

uint32_t task_row(struct tasks *tasks, struct task *task)
{
	if (!task->row) {
		const struct program *program = task->program;
		const char *name =
			task->tid == program->pid && *program->title ? program->title : task->name;
		struct thread thread = { .process = program_row(tasks, task->program),
					 .tid = task->tid,
					 .name = recording_string(tasks->recording, name) };

		task->row = table_intern(&tasks->recording->threads, thread);
	}
	return task->row;
}

/* The rows of a process or thread that has no samples left are made again if it gets more. */
static void visit_program(struct program *program, const struct roll *roll)
{
	roll_follow(roll, CHUNK_PROCESSES, &program->row);
	roll_follow(roll, CHUNK_PROCESSES, &program->parent_row);
	roll_follow(roll, CHUNK_MODULES, &program->jit_module);
}

static void visit_task(struct task *task, const struct roll *roll)
{
	roll_follow(roll, CHUNK_THREADS, &task->row);
	for_each(mark, &task->marks)
		roll_keep(roll, CHUNK_STRINGS, mark);
	if (task->exited) {
		task->clock.wait = task->clock.last_sample = (struct sample){ 0 };
		return;
	}
	roll_keep_sample(roll, &task->clock.wait);
	roll_keep_sample(roll, &task->clock.last_sample);
}

void tasks_visit_rows(struct tasks *tasks, const struct roll *roll)
{
	g_autoptr(GHashTable) visited = g_hash_table_new(NULL, NULL);
	GHashTableIter all;
	struct task *task;

	g_hash_table_iter_init(&all, tasks->by_tid);
	while (g_hash_table_iter_next(&all, NULL, (void **)&task)) {
		visit_task(task, roll);
		if (g_hash_table_add(visited, task->program))
			visit_program(task->program, roll);
		if (g_hash_table_add(visited, task->program->space.mappings.items))
			space_visit_rows(&task->program->space, roll);
	}
}
