// SPDX-License-Identifier: MIT
/*
 * Looks at a program before it is started. musl's loader dies of this library and a 32-bit one
 * complains, while a static or setuid program would keep the variables that ask for it.
 */
#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "preload/heap/library.h"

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

bool is_loadable(int directory, const char *path, char *const words[])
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

bool is_loadable_by_name(const char *name, char *const words[])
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
