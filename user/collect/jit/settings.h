/*
 * What a launched command is asked to say about its JIT code. By default only a Node or a JVM that
 * is the command itself is asked, by arguments. The environment is used only if the plan says so.
 */
#pragma once

#include "base/embed.h"
#include "collect/jit/command.h"

#define DOTNET_PROVIDER "Microsoft-Windows-DotNETRuntime"
enum {
	DOTNET_LOADER_EVENTS = 0x8,
	DOTNET_CODE_EVENTS = DOTNET_LOADER_EVENTS | 0x10 /* methods */ | 0x20000 /* IL maps */,
	DOTNET_EVENT_LEVEL = 5,
};

#define NODE_NAMELESS_LOG "--logfile=+"

/* Files that runtimes write because we asked. They are ours to remove. */
enum {
	ASKED_NODE_DUMP = 1 << 0,
	ASKED_NODE_MAP = 1 << 1,
	ASKED_PYTHON_MAP = 1 << 2,
	ASKED_DOTNET_TRACE = 1 << 3,
};

struct jit_settings {
	char *directory; /* private; NULL if there is none */
	char *side_path; /* within it: where runtimes that can be told to, write */
	int side; /* the same, or -1 */
	int keeper; /* a pipe to the process that removes the directory if we cannot */
	unsigned asked;
};

/* Whatever cannot be set up is left out: the command runs all the same. */
void jit_settings_apply(struct jit_settings *settings, struct collection *collection);

/* Notes why Python's functions are missing, if they are. */
void jit_settings_account(const struct jit_settings *settings, const struct collection *collection,
			  bool has_python_names);

/* `in_use` says that some of the command's processes still run, and may yet need its files. */
void jit_settings_withdraw(struct jit_settings *settings, bool in_use);

/* For those who ask a runtime. */

/* Makes it unless it is there. */
bool jit_settings_make_directory(struct jit_settings *settings);
/* Leaves a variable that the user has set as it is. */
void jit_settings_set(struct collection *collection, const char *name, const char *value);
/* Makes a file in the directory that all may read. Returns its path for the caller to free, or
 * NULL. */
char *jit_settings_write(const struct jit_settings *settings, const char *name,
			 const struct embedded *contents);

/* `first` is NULL if it is not known. */
void ask_java(struct jit_settings *settings, struct collection *collection,
	      const struct first_program *first);
void ask_node(struct jit_settings *settings, struct collection *collection,
	      const struct first_program *first);
