/* Every row number that the reducer holds, for a recording that rolls. */
#include "reduce/state.h"
#include "store/facts.h"
#include "store/roll.h"

static void show_space(struct space *space, const struct roll *roll)
{
	for_each(mapping, &space->mappings) {
		(mapping->jit ? roll_follow : roll_keep)(roll, CHUNK_MODULES, &mapping->module);
		roll_keep(roll, CHUNK_MODULES, &mapping->beneath);
	}
}

/* The rows of a process or thread that has no samples left are made again if it gets more. */
static void show_program(struct program *program, const struct roll *roll)
{
	roll_follow(roll, CHUNK_PROCESSES, &program->row);
	roll_follow(roll, CHUNK_PROCESSES, &program->parent_row);
	roll_follow(roll, CHUNK_MODULES, &program->jit_module);
	show_space(&program->space, roll);
}

static void show_task(struct task *task, const struct roll *roll)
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

static void forget_shortcuts(struct reducer *reducer)
{
	array_free(&reducer->spans);
	g_free(reducer->recent_points.slots);
	reducer->recent_points = (struct recent_points){ 0 };
	g_clear_pointer(&reducer->repeats.slots, g_free);
	stack_store_forget_rows(reducer->stacks);
}

void reducer_show_rows(struct reducer *reducer, const struct roll *roll)
{
	g_autoptr(GHashTable) shown = g_hash_table_new(NULL, NULL);
	GHashTableIter all;
	struct task *task;

	g_hash_table_iter_init(&all, reducer->tasks.by_tid);
	while (g_hash_table_iter_next(&all, NULL, (void **)&task)) {
		show_task(task, roll);
		if (g_hash_table_add(shown, task->program))
			show_program(task->program, roll);
	}
	show_space(&reducer->kernel, roll);
	show_space(&reducer->kernel_image, roll);
	roll_keep(roll, CHUNK_STRINGS, &reducer->mark);
	roll_follow(roll, CHUNK_THREADS, &reducer->waits.interrupt);
	reducer->waits.rolled_off = fact_number(reducer->recording, "rolled_off");
	if (roll_is_done(roll))
		forget_shortcuts(reducer);
	module_set_show_rows(reducer->modules, roll);
}
