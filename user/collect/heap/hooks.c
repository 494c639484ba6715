#include "collect/heap/hooks.h"

#include "elf/allocator.h"
#include "elf/debug_file.h"
#include "elf/detour.h"

static bool has_malloc(const allocator_functions *functions)
{
	for_each(function, functions)
		if (function->family == ALLOCATOR_C || function->family == ALLOCATOR_JEMALLOC)
			return true;
	return false;
}

static uint64_t address_of(const allocator_functions *functions, const char *name)
{
	for_each(function, functions)
		if (!strcmp(function->name, name))
			return function->address;
	return 0;
}

/* Another name for one that comes earlier, or a mere jump to its like. */
static bool is_covered(struct elf_file *file, const allocator_functions *functions,
		       const struct allocator_function *function)
{
	uint64_t target = 0;
	bool jumps = function_only_jumps(file, function->address, &target);

	for_each(other, functions) {
		if (other->is_piece)
			continue;
		if (other < function && other->address == function->address)
			return true;
		if (jumps && other->address == target &&
		    !memcmp(&other->signature, &function->signature, sizeof(other->signature)))
			return true;
	}
	return false;
}

static bool is_wanted(const struct allocator_function *function, bool is_program)
{
	if (function->is_piece || function->family == ALLOCATOR_RUST_DEFAULT)
		return false;
	return is_program || function->family == ALLOCATOR_JEMALLOC;
}

static void add_hooks(struct hook_plan *plan, struct elf_file *file,
		      const allocator_functions *functions, bool is_program)
{
	for_each(function, functions) {
		struct heap_hook hook = { .function = function->address,
					  .signature = function->signature };
		g_autoptr(GError) error = NULL;

		if (!is_wanted(function, is_program) || is_covered(file, functions, function))
			continue;
		if (plan->hooks.count == HEAP_MOST_HOOKS)
			(void)fail(&error, "only %d functions can be", HEAP_MOST_HOOKS);
		else
			detour_plan(file, function->address, function->size, &hook.detour, &error);
		if (error) {
			plan->obstacle = g_strdup_printf(
				"has its own %s, which cannot be intercepted, because %s.\nCompile "
				"it with -fpatchable-function-entry=5, or link the allocator as a "
				"shared library",
				function->name, error->message);
			array_free(&plan->hooks);
			return;
		}
		array_push(&plan->hooks, hook);
	}
}

struct hook_plan hook_plan_make(struct elf_file *file, bool is_program)
{
	struct hook_plan plan = { 0 };
	allocator_functions functions = { 0 };
	g_autoptr(elf_file_t) debug = NULL;
	bool refused;

	allocator_functions_find(file, &functions);

	const char *hidden = is_program && !has_malloc(&functions) ? allocator_traces(file) : NULL;

	if (hidden)
		debug = debug_file_find(file, file->path, file->build_id,
					&(struct search_paths){ 0 }, &refused);
	if (debug)
		allocator_functions_find(debug, &functions);
	if (address_of(&functions, SANITIZER_SIZE))
		plan.sanitizer_hooks = address_of(&functions, SANITIZER_HOOKS);
	if (hidden && !has_malloc(&functions))
		plan.obstacle = g_strdup_printf(
			"has %s linked in, and no symbols for its functions, so they cannot be "
			"intercepted.\nProfile a copy that is not stripped, or install its debug "
			"symbols",
			hidden);
	else if (!plan.sanitizer_hooks)
		add_hooks(&plan, file, &functions, is_program);
	array_free(&functions);
	return plan;
}

void hook_plan_free(struct hook_plan *plan)
{
	array_free(&plan->hooks);
	g_clear_pointer(&plan->obstacle, g_free);
}
