/*
 * What a launched command is asked to say about its JIT code. By default only a Node or a JVM that
 * is the command itself is asked, by arguments. The environment is used only if the plan says so.
 */
#pragma once

#include "base/embed.h"
#include "collect/jit/command.h"
#include "store/runtimes.h"

/* A set of enum side_kind. */
typedef unsigned side_kinds;
#define SIDE_BIT(kind) (1u << (kind))

struct jit_settings {
	char *directory; /* private; NULL if there is none */
	char *side_path; /* within it: where runtimes that can be told to, write */
	int side; /* the same, or -1 */
	int keeper; /* a pipe to the process that removes the directory if we cannot */
	side_kinds asked[RUNTIME_COUNT]; /* files that each writes for us, and that we remove */
};

/* Removes the directory. `in_use` says that some of the command's processes still run, and may yet
 * need its files. */
void jit_settings_withdraw(struct jit_settings *settings, bool in_use);

/* Makes the directory unless it is there. Returns whether it can be used. */
bool jit_settings_make_directory(struct jit_settings *settings);
/* Whether any "NAME=value" in the command's environment begins so. */
bool jit_settings_has(const struct collection *collection, const char *prefix);
/* Sets a variable of the command's, unless the user has. */
void jit_settings_set(struct collection *collection, const char *name, const char *value);
/* Makes the directory, and a file there that all may read. Returns a path to free, or NULL. */
char *jit_settings_write(struct jit_settings *settings, const char *name,
			 const struct embedded *contents);
