#include "collect/heap/preloadable.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "collect/heap/hooks.h"
#include "collect/launch.h"
#include "system/file.h"

enum { MOST_NESTED_SCRIPTS = 5 };

/* The program named by a script's first line, or NULL. */
static char *interpreter_of(const char *path)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	char line[256] = "";

	if (fd < 0 || read(fd, line, sizeof(line) - 1) < 0 || !g_str_has_prefix(line, "#!"))
		return NULL;

	const char *name = line + 2 + strspn(line + 2, " \t");

	return g_strndup(name, strcspn(name, " \t\n"));
}

/* NULL if it has none. */
static char *dynamic_linker_of(struct elf_file *file)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
		if (segment.p_type == PT_INTERP) {
			const void *name = elf_file_read(file, segment.p_offset, segment.p_filesz);

			return name ? g_strndup(name, segment.p_filesz) : NULL;
		}
	}
	return NULL;
}

/* `file` is NULL if it cannot be read. */
static const char *obstacle(const char *path, struct elf_file *file)
{
	struct stat status;

	if (!stat(path, &status) && (status.st_mode & (S_ISUID | S_ISGID) ||
				     getxattr(path, "security.capability", NULL, 0) > 0))
		return "is setuid or setgid, or has file capabilities, so it ignores preloaded "
		       "libraries.\nProfile a plain copy of it, with --as-root if it needs that";

	g_autofree char *linker = file ? dynamic_linker_of(file) : NULL;

	if (!file || strstr(path, "/ld-linux-x86-64"))
		return NULL;
	if (!linker)
		return "is statically linked, so no library can be preloaded into it.\nLink it "
		       "dynamically (leave out -static)";
	if (!elf_file_is_64_bit(file) || strstr(linker, "musl"))
		return "is not a 64-bit glibc program, and only those can load sepctl's library.\n"
		       "Build it as one";
	return NULL;
}

bool preloadable_check(const struct plan *plan, GError **error)
{
	g_autofree char *path = launch_find_program(plan, plan->command[0]);

	for (int depth = 0; path && depth < MOST_NESTED_SCRIPTS; depth++) {
		char *interpreter = interpreter_of(path);

		if (!interpreter)
			break;
		g_free(path);
		path = interpreter;
	}

	g_autoptr(elf_file_t) file = path ? elf_file_open(path, NULL) : NULL;
	const char *reason = path ? obstacle(path, file) : NULL;
	g_auto(hook_plan_t) hooks = { 0 };

	if (file && !reason) {
		hooks = hook_plan_make(file, true);
		reason = hooks.obstacle;
	}
	return !reason || fail(error, "%s %s.", path, reason);
}
