/* Decides which of a program's own functions the heap library must patch, and how. */
#pragma once

#include "elf/file.h"
#include "formats/heap_protocol.h"

struct hook_plan {
	ARRAY(struct heap_hook) hooks; /* `function` is the address as nm prints it */
	uint64_t sanitizer_hooks; /* SANITIZER_HOOKS, which makes patches needless; or 0 */
	/* A sentence after the program's name, with a remedy. If it is set, there are no hooks. */
	char *obstacle;
};

/* For a library, only what preloading does not cover is planned: jemalloc's own interface. */
struct hook_plan hook_plan_make(struct elf_file *file, bool is_program);
void hook_plan_free(struct hook_plan *plan);
typedef struct hook_plan hook_plan_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(hook_plan_t, hook_plan_free)
