/* The processes and threads that exist at the moment that the reducer has reached. */
#pragma once

#include "reduce/reducer.h"
#include "reduce/space.h"
#include "reduce/waits.h"
#include "store/recording.h"
#include "unwind/jit_frames.h"

enum following { NOT_FOLLOWED, FOLLOWED_FROM_EXEC, FOLLOWED };

enum { TASK_NAME_BYTES = 64 };

/* One program in one process. */
struct program {
	struct space space;
	uint32_t pid;
	enum following following;
	uint64_t start;
	char name[TASK_NAME_BYTES];
	char title[TASK_NAME_BYTES]; /* stands for its first thread's name, unless empty */
	uint32_t row, parent_row; /* rows are made only when needed, so bystanders leave no trace */
	uint32_t jit_module;
	struct jit_frames *jit_frames; /* its own; set by whoever finds its jitdump */
	uint32_t task_count, living; /* of those, the ones that have not exited */
	GList among_dead; /* its data is NULL unless it is in that queue */
};

struct task {
	struct program *program;
	uint32_t tid;
	uint32_t row;
	uint64_t exited; /* when; 0 while it lives */
	uint64_t title_due; /* when to look for a title; see title.h */
	uint64_t asked_at; /* when the chooser last gave `chosen` */
	uint64_t doubted_until; /* its records before then may have been made on either side */
	bool chosen;
	char name[TASK_NAME_BYTES];
	ARRAY(uint32_t) marks; /* its open regions, innermost last */
	struct thread_clock clock;
};

struct tasks {
	struct recording *recording;
	GHashTable *by_tid, *programs_by_pid;
	struct task *last_found;
	bool follow_all;
	bool keeps_arguments; /* in titles */
	thread_chooser *choose; /* NULL if all threads are kept */
	void *chooser;
	uint64_t doubted_samples;
	uint32_t serial;
	uint64_t next_sweep;
	GQueue dead; /* the programs that have ended and still have mappings, oldest first */
};

void tasks_init(struct tasks *tasks, struct recording *recording);
void tasks_free(struct tasks *tasks);

/* Applies a RECORD_FORK, RECORD_EXEC, RECORD_RENAME or RECORD_EXIT. */
void tasks_update(struct tasks *tasks, const struct record *record);

/* NULL if the thread is not known. */
struct task *tasks_find(struct tasks *tasks, uint32_t tid);
/* The same, from any thread, while nothing changes. */
struct task *tasks_find_shared(const struct tasks *tasks, uint32_t tid);
/* Makes the thread, and its process, if they are not known. */
struct task *tasks_get(struct tasks *tasks, uint32_t pid, uint32_t tid);

/* Empties every address space, for when changes to them were lost. */
void tasks_forget_mappings(struct tasks *tasks);

static inline bool tasks_follow(const struct tasks *tasks, const struct program *program)
{
	return tasks->follow_all || program->following == FOLLOWED;
}

/* Brings `chosen` up to date for a record from this time. */
void tasks_ask_chooser(struct tasks *tasks, struct task *task, uint64_t time);

/* Whether a thread's samples are kept, as far as is known. */
static inline bool tasks_keep(const struct tasks *tasks, const struct task *task)
{
	return tasks_follow(tasks, task->program) && (!tasks->choose || task->chosen);
}

/* Their rows in the recording. */
uint32_t program_row(struct tasks *tasks, struct program *program);
uint32_t task_row(struct tasks *tasks, struct task *task);

/* Their part of a roll. It must cover every row number in struct program and struct task. */
void tasks_visit_rows(struct tasks *tasks, const struct roll *roll);
