// SPDX-License-Identifier: MIT
/*
 * Hands this library on to each program that is started and can take it, and tells sepctl the name,
 * so that it can say which never arrived. These may run in the child of vfork, and so change
 * nothing but the ring.
 */
#include <elf.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "preload/heap/library.h"

#define SHELL "/bin/sh"

static struct {
	__typeof__(execve) *execve, *execvpe;
	__typeof__(fexecve) *fexecve;
	int (*execveat)(int directory, const char *path, char *const words[],
			char *const environment[], int flags);
	__typeof__(posix_spawn) *posix_spawn, *posix_spawnp;
	__typeof__(system) *system;
	__typeof__(popen) *popen;
} next;

void exec_start(void)
{
	static const char *const built_on_those[] = { "execv", "execvp", "execl", "execle",
						      "execlp" };

	TAKE_OVER(execve);
	TAKE_OVER(execvpe);
	TAKE_OVER(fexecve);
	TAKE_OVER(execveat);
	TAKE_OVER(posix_spawn);
	TAKE_OVER(posix_spawnp);
	TAKE_OVER(system);
	TAKE_OVER(popen);
	for (size_t i = 0; i < sizeof(built_on_those) / sizeof(*built_on_those); i++)
		take_over(built_on_those[i]);
}

enum { MOST_NESTED_SCRIPTS = 5, LONGEST_FIRST_LINE = 256 };

static bool is_glibcs_loader(const char *path)
{
	return text_after(text_file_name(path), "ld-linux-x86-64.so");
}

static bool uses_glibc(int fd, const Elf64_Ehdr *file)
{
	Elf64_Phdr segment = { 0 };
	char ending[32] = "";

	if (!text_after((const char *)file->e_ident, ELFMAG) ||
	    file->e_ident[EI_CLASS] != ELFCLASS64 || file->e_machine != EM_X86_64)
		return false;
	for (size_t i = 0; i < file->e_phnum && segment.p_type != PT_INTERP; i++)
		KERNEL(pread64, fd, &segment, sizeof(segment), file->e_phoff + i * sizeof(segment));

	size_t size = segment.p_filesz < sizeof(ending) ? segment.p_filesz : sizeof(ending) - 1;

	if (segment.p_type == PT_INTERP)
		KERNEL(pread64, fd, ending, size, segment.p_offset + segment.p_filesz - size);
	return is_glibcs_loader(ending);
}

static bool raises_rights(int fd)
{
	struct stat file = { 0 };

	return KERNEL(fstat, fd, &file) || file.st_mode & (S_ISUID | S_ISGID) ||
	       KERNEL(fgetxattr, fd, "security.capability") > 0;
}

static __attribute__((noinline)) bool is_executable(int directory, const char *path)
{
	struct stat file = { 0 };

	return !KERNEL(newfstatat, directory, path, &file) && S_ISREG(file.st_mode) &&
	       !KERNEL(faccessat, directory, path, X_OK);
}

static int open_program(int directory, const char *path)
{
	if (!*path)
		return KERNEL(fcntl, directory, F_DUPFD_CLOEXEC);
	return is_executable(directory, path)
		       ? KERNEL(openat, directory, path, O_RDONLY | O_CLOEXEC)
		       : -1;
}

/* Ends the name in a script's first line, and returns it. */
static const char *interpreter_in(char *line)
{
	char *name = line + 2, *end;

	while (*name == ' ' || *name == '\t')
		name++;
	for (end = name; (unsigned char)*end > ' ';)
		end++;
	*end = '\0';
	return name;
}

/*
 * Whether executing a file, named as for execveat, runs a dynamic linker that takes this library in
 * silence. musl's dies of it and a 32-bit one complains, while a static or setuid program would
 * keep the variables that ask for it.
 */
static bool is_loadable(int directory, const char *path, char *const words[])
{
	union {
		char line[LONGEST_FIRST_LINE + 1];
		Elf64_Ehdr elf;
	} start = { 0 };

	/* As a command, it runs a program unless it is asked about one. */
	if (is_glibcs_loader(path))
		return !environment_value(words, "--list") && !environment_value(words, "--verify");
	for (int depth = 0; depth < MOST_NESTED_SCRIPTS; depth++) {
		int fd = open_program(directory, path);

		if (fd < 0)
			return false;
		memset(&start, 0, sizeof(start));
		KERNEL(pread64, fd, &start, LONGEST_FIRST_LINE);

		bool loadable = uses_glibc(fd, &start.elf) && !raises_rights(fd);

		KERNEL(close, fd);
		if (!text_after(start.line, "#!"))
			return loadable;
		directory = AT_FDCWD;
		path = interpreter_in(start.line);
	}
	return false;
}

/* The same, for a file that is named as for execvp. */
static bool is_loadable_by_name(const char *name, char *const words[])
{
	size_t name_length = text_length(name);

	if (name[text_span(name, '/')] || name_length > NAME_MAX)
		return is_loadable(AT_FDCWD, name, words);
	for (const char *list = environment_value(environ, "PATH=") ?: "/bin:/usr/bin";; list++) {
		size_t length = text_span(list, ':');

		if (length < PATH_MAX) {
			char path[length + name_length + 2];

			memcpy(path, list, length);
			text_put(text_put(path + length, length ? "/" : ""), name);
			if (is_executable(AT_FDCWD, path))
				return is_loadable(AT_FDCWD, path, words);
		}
		list += length;
		if (!*list)
			return false;
	}
}

/* The name is the one that the kernel gives the process. */
static void tell(enum heap_event_kind kind, const char *path)
{
	if (path && channel_ready())
		channel_put_name(kind, 0, text_file_name(path));
}

static bool may_follow(const char *path, char *const environment[])
{
	library_start();
	return path && environment_allows_library(environment);
}

static void free_launch_pages(void)
{
	KERNEL(munmap, self.launch_pages.start, self.launch_pages.size);
	self.launch_pages.start = NULL;
}

/*
 * Room for an environment that is too large for the caller's stack, or NULL. A child of vfork that
 * execs leaves the pages to its parent's thread, whose next launch frees them.
 */
static void *map_launch_pages(size_t size)
{
	if (is_sandboxed())
		return NULL;

	long tid = KERNEL(gettid);

	if (self.launch_pages.start && self.launch_pages.tid == tid)
		return NULL; /* a signal's handler has interrupted their user */
	if (self.launch_pages.start)
		free_launch_pages();
	self.launch_pages.tid = tid;
	self.launch_pages.size = size;
	return self.launch_pages.start = map_pages(0, size, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

enum { MOST_ON_STACK = 2048 };

/*
 * The value of `call`, which is 0, if it returns at all, once the program has been started. It is
 * to pass `entries` as the environment. If ours make that too long, it goes again without them.
 */
#define LAUNCH(path, profiled, environment, call)                                         \
	({                                                                                \
		bool profiled_ = profiled;                                                \
		size_t size_ = environment_copy_size(environment);                        \
		bool large_ = size_ > MOST_ON_STACK;                                      \
		void *room_ = large_ ? map_launch_pages(size_) : __builtin_alloca(size_); \
		int failure_;                                                             \
		tell(HEAP_LAUNCH, path);                                                  \
		for (;; profiled_ = false) {                                              \
			char *const *entries =                                            \
				room_ ? environment_copy(environment, profiled_, room_)   \
				      : environment;                                      \
			failure_ = call;                                                  \
			if (!profiled_ || (failure_ < 0 ? errno : failure_) != E2BIG)     \
				break;                                                    \
		}                                                                         \
		if (large_ && room_)                                                      \
			free_launch_pages();                                              \
		if (failure_)                                                             \
			tell(HEAP_NO_LAUNCH, path);                                       \
		failure_;                                                                 \
	})

static bool follows_file(const char *path, char *const words[], char *const environment[])
{
	return may_follow(path, environment) && is_loadable(AT_FDCWD, path, words);
}

static bool follows_name(const char *name, char *const words[], char *const environment[])
{
	return may_follow(name, environment) && is_loadable_by_name(name, words);
}

static int launch_file(const char *path, char *const words[], char *const environment[])
{
	return LAUNCH(path, follows_file(path, words, environment), environment,
		      next.execve(path, words, entries));
}

static int launch_by_name(const char *name, char *const words[], char *const environment[])
{
	return LAUNCH(name, follows_name(name, words, environment), environment,
		      next.execvpe(name, words, entries));
}

/* Kernels differ in what they call such a process, so it is named only if it will be missing. */
static const char *name_of_descriptor(bool profiled, char *const words[])
{
	return profiled || !words || !*words ? "" : *words;
}

EXPORT int fexecve(int fd, char *const words[], char *const environment[])
{
	bool profiled = may_follow("", environment) && is_loadable(fd, "", words);

	return LAUNCH(name_of_descriptor(profiled, words), profiled, environment,
		      next.fexecve(fd, words, entries));
}

EXPORT int execveat(int directory, const char *path, char *const words[], char *const environment[],
		    int flags)
{
	bool profiled = may_follow(path, environment) && is_loadable(directory, path, words);

	if (!next.execveat) {
		errno = ENOSYS;
		return -1;
	}
	return LAUNCH(*path ? path : name_of_descriptor(profiled, words), profiled, environment,
		      next.execveat(directory, path, words, entries, flags));
}

EXPORT int execve(const char *path, char *const words[], char *const environment[])
	__attribute__((alias("launch_file")));
EXPORT int execvpe(const char *name, char *const words[], char *const environment[])
	__attribute__((alias("launch_by_name")));

EXPORT int execv(const char *path, char *const words[])
{
	return launch_file(path, words, environ);
}

EXPORT int execvp(const char *name, char *const words[])
{
	return launch_by_name(name, words, environ);
}

static int launch_list(__typeof__(execve) *launch, const char *path, const char *first,
		       va_list rest, bool has_environment)
{
	size_t count = 1;
	va_list counted;

	va_copy(counted, rest);
	for (const char *word = first; word; word = va_arg(counted, const char *))
		count++;
	va_end(counted);

	char *words[count];

	words[0] = (char *)first;
	for (size_t i = 1; i < count; i++)
		words[i] = va_arg(rest, char *);
	return launch(path, words, has_environment ? va_arg(rest, char **) : environ);
}

#define WITH_LIST(function, launch, has_environment)                                   \
	EXPORT int function(const char *path, const char *first, ...)                  \
	{                                                                              \
		va_list rest;                                                          \
		va_start(rest, first);                                                 \
		int failure = launch_list(launch, path, first, rest, has_environment); \
		va_end(rest);                                                          \
		return failure;                                                        \
	}

WITH_LIST(execl, launch_file, false)
WITH_LIST(execle, launch_file, true)
WITH_LIST(execlp, launch_by_name, false)

#define SPAWNER(function, follows)                                                            \
	EXPORT int function(pid_t *pid, const char *path,                                     \
			    const posix_spawn_file_actions_t *actions,                        \
			    const posix_spawnattr_t *attributes, char *const words[],         \
			    char *const environment[])                                        \
	{                                                                                     \
		return LAUNCH(path, follows(path, words, environment), environment,           \
			      next.function(pid, path, actions, attributes, words, entries)); \
	}

SPAWNER(posix_spawn, follows_file)
SPAWNER(posix_spawnp, follows_name)

/* A call of system or popen. libc starts their shells by a way of its own, with `environ`. */
struct shell {
	bool exposed;
	struct _pthread_cleanup_buffer cleanup;
	void (*pop_cleanup)(struct _pthread_cleanup_buffer *buffer, int run);
};

static void leave_shell(void *context)
{
	if (((struct shell *)context)->exposed)
		environment_conceal();
	self.runs_shell = false;
}

/* The thread may be cancelled inside. Without libpthread there is neither that nor a clean-up. */
static void begin_shell(struct shell *shell)
{
	shell->exposed = follows_file(SHELL, NULL, environ) && environment_expose();
	tell(HEAP_LAUNCH, SHELL);
	self.runs_shell = true;

	void (*push)(struct _pthread_cleanup_buffer * buffer, void (*run)(void *), void *context) =
		next_symbol("_pthread_cleanup_push");

	shell->pop_cleanup = push ? next_symbol("_pthread_cleanup_pop") : NULL;
	if (shell->pop_cleanup)
		push(&shell->cleanup, leave_shell, shell);
}

static void end_shell(struct shell *shell)
{
	if (shell->pop_cleanup)
		shell->pop_cleanup(&shell->cleanup, false);
	leave_shell(shell);
}

EXPORT int system(const char *command)
{
	__attribute__((cleanup(end_shell))) struct shell shell;

	begin_shell(&shell);
	return next.system(command);
}

EXPORT FILE *popen(const char *command, const char *mode)
{
	__attribute__((cleanup(end_shell))) struct shell shell;

	begin_shell(&shell);

	FILE *stream = next.popen(command, mode);

	if (!stream)
		tell(HEAP_NO_LAUNCH, SHELL);
	return stream;
}
