/*
 * The table of language runtimes. A row named X has two files: collect/jit/X.c defines
 * X_collector (what a launched command is given, and how it is attached to), and resolve/jit/X.c
 * defines X_namer (how its names are parsed, and where its lines come from).
 */
#pragma once

#include <stddef.h>

/* Each list ends with NULL. */
struct runtime {
	/* A process hosts the runtime if any of these three says so. */
	const char *program; /* how its executable's name begins */
	char *libraries[4]; /* parts of the paths that it maps as code */
	char *map_marks[4]; /* text near the start of its perf map */

	char *framework[8]; /* patterns for the modules that are not the program's own */
};

/* Names are offered to the rows in this order. The last takes any name. */
#define RUNTIMES(ROW)                                                                             \
	ROW(node, .program = "node", .map_marks = { " Builtin:", " JS:" },                        \
	    .framework = { "node", "libnode.so*" })                                               \
	ROW(python, .map_marks = { " py::" },                                                     \
	    .framework = { "python3*", "libpython*.so*", "*/lib-dynload/*" })                     \
	ROW(dotnet, .libraries = { "/libcoreclr.so", "/memfd:doublemapper" },                     \
	    .framework = { "*/Microsoft.NETCore.App/*", "*/Microsoft.AspNetCore.App/*", "dotnet", \
			   "libhostfxr.so", "libcoreclr.so", "libclrjit.so",                      \
			   "System.Private.*.dll" })                                              \
	ROW(jvm, .libraries = { "/libjvm.so" },                                                   \
	    .framework = { "java", "libjvm.so", "libjava.so", "libjli.so" })                      \
	ROW(other, .program = NULL)

#define RUNTIME_ID(name, ...) RUNTIME_##name,
enum runtime_id { RUNTIMES(RUNTIME_ID) RUNTIME_COUNT };

#define RUNTIME_ROW(name, ...) { __VA_ARGS__ },
static const struct runtime runtimes[] = { RUNTIMES(RUNTIME_ROW) };

#define for_each_runtime(id) for (enum runtime_id id = 0; id < RUNTIME_COUNT; id++)
