#include "collect/heap/preload.h"

#include <fcntl.h>
#include <linux/securebits.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/embed.h"
#include "collect/heap/hooks.h"
#include "collect/launch.h"
#include "system/file.h"
#include "system/rights.h"

extern const struct embedded embedded_heap_library;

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

bool preload_check(const struct plan *plan, GError **error)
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

static void prepare_keeper(void *as_root)
{
	sigset_t none;

	setsid(); /* out of the reach of Ctrl-C */
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	/* With no capabilities, it can be looked into by a command that has dropped some. */
	prctl(PR_SET_SECUREBITS, SECBIT_NOROOT);
	if (!as_root)
		rights_drop(NULL);
}

/*
 * The keeper holds two files as its descriptors 3 and 4. The command's descendants open them
 * through /proc, whatever they have closed, and although under sudo they are not sepctl's user.
 * It is a new program, not a copy of this one, since the user may look inside it. It ends with
 * sepctl, a little late for the sake of an exec that is under way. Returns its pid, or 0.
 */
static GPid start_keeper(const int files[2], bool as_root, GError **error)
{
	const char *const command[] = { "/bin/sh", "-c", "echo; read -r end; exec sleep 2",
					"sepctl-keeper", NULL };
	const char *const environment[] = { "PATH=/usr/bin:/bin", NULL };
	AUTO_CLOSE int ready = -1;
	int input; /* stays open for as long as sepctl runs */
	GPid keeper;

	if (!g_spawn_async_with_pipes_and_fds(
		    "/", command, environment, G_SPAWN_STDERR_TO_DEV_NULL | G_SPAWN_CLOEXEC_PIPES,
		    prepare_keeper, GINT_TO_POINTER(as_root), -1, -1, -1, files, (int[]){ 3, 4 }, 2,
		    &keeper, &input, &ready, NULL, error))
		return 0;
	if (TEMP_FAILURE_RETRY(read(ready, &(char){ 0 }, 1)) == 1)
		return keeper;
	close(input);
	return fail(error, "cannot start /bin/sh to hold a library for the command");
}

bool preload_arrange(struct collection *collection, int memory, GError **error)
{
	AUTO_CLOSE int library = memfd_create(HEAP_LIBRARY_LABEL, MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (library < 0 ||
	    !file_write(library, embedded_heap_library.bytes, embedded_heap_library.size) ||
	    fcntl(library, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL))
		return fail_errno(error, "cannot put " HEAP_LIBRARY_LABEL " in memory");

	GPid keeper = start_keeper((int[]){ library, memory }, collection->plan->as_root, error);

	if (!keeper)
		return false;

	/* The user's entry stays as it is: the loader takes the last. Ours is the first library. */
	const char *users = g_environ_getenv(collection->environment, "LD_PRELOAD");
	guint count = g_strv_length(collection->environment);

	collection->environment = g_renew(char *, collection->environment, count + 3);
	collection->environment[count++] = g_strdup_printf("LD_PRELOAD=/proc/%d/fd/3%s%s", keeper,
							   users ? ":" : "", users ?: "");
	collection->environment[count++] = g_strdup_printf(HEAP_VARIABLE "=/proc/%d/fd/4", keeper);
	collection->environment[count] = NULL;
	return true;
}
