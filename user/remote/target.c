#include "remote/target.h"

#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <poll.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "events/catalogue.h"
#include "machine/installed_module.h"
#include "remote/ssh.h"
#include "system/file.h"
#include "system/older_linux.h"

enum { ABSENT = 3, WRONG_MACHINE = 4 };

/*
 * This sepctl on a machine that has none. It travels with its libraries and their loader, so the
 * target needs only an x86-64 kernel, sh and tar.
 */
static struct {
	GPtrArray *files; /* the program first */
	char *directory, *command;
} kit;

static int add_loaded(struct dl_phdr_info *object, size_t size, void *loader)
{
	if (*object->dlpi_name != '/')
		return 0;
	g_ptr_array_add(kit.files, g_strdup(object->dlpi_name));
	if (object->dlpi_addr == getauxval(AT_BASE))
		*(const char **)loader = basename(object->dlpi_name);
	return 0;
}

static void list_kit(void)
{
	g_autoptr(GChecksum) identity = g_checksum_new(G_CHECKSUM_SHA1);
	const char *loader = "";

	kit.files = g_ptr_array_new();
	g_ptr_array_add(kit.files, g_file_read_link("/proc/self/exe", NULL));
	/* The two libraries that are loaded on demand may be needed there too. */
	libpfm_knows_processor();
	installed_module_prepare();
	dl_iterate_phdr(add_loaded, &loader);
	for (unsigned i = 0; i < kit.files->len; i++) {
		struct stat status = { 0 };

		stat(kit.files->pdata[i], &status);
		g_checksum_update(
			identity,
			(void *)(uint64_t[]){ status.st_size, timespec_ns(status.st_mtim) },
			2 * sizeof(uint64_t));
	}

	g_autofree char *program = g_shell_quote(basename(kit.files->pdata[0]));

	kit.directory = g_strdup_printf(TARGET_HOME "/kit-%.12s", g_checksum_get_string(identity));
	kit.command = g_strdup_printf("%s/%s --library-path %s %s/%s", kit.directory, loader,
				      kit.directory, kit.directory, program);
}

/* The shell words that run it there. */
static const char *kit_command(void)
{
	static pthread_once_t listed = PTHREAD_ONCE_INIT;

	pthread_once(&listed, list_kit);
	return kit.command;
}

static GPid start_packing(int *archive, GError **error)
{
	g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
	GPid tar;

	g_strv_builder_add_many(builder, "tar", "--create", "--dereference", "--absolute-names",
				"--transform=s|.*/||", "--file=-", "--", NULL);
	for (unsigned i = 0; i < kit.files->len; i++)
		g_strv_builder_add(builder, kit.files->pdata[i]);

	g_auto(GStrv) words = g_strv_builder_end(builder);

	return g_spawn_async_with_pipes(NULL, words, NULL,
					G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD, NULL, NULL,
					&tar, NULL, archive, NULL, error)
		       ? tar
		       : 0;
}

/* It appears whole or not at all, also when several hosts share one home. */
static bool send_kit(const char *host, GError **error)
{
	g_autofree char *script = g_strdup_printf(
		"umask 077; mkdir -p " TARGET_HOME " && new=$(mktemp -d " TARGET_HOME
		"/new-XXXXXX) || exit; "
		"tar -xmof - -C \"$new\" && mv -T \"$new\" %s 2>/dev/null; rm -rf \"$new\"; %s --version",
		kit.directory, kit.command);
	AUTO_CLOSE int archive = -1;
	GPid tar = start_packing(&archive, error);
	int status = tar ? ssh_run(host, script, archive, STREAM_NONE, NULL) : 0;

	file_close(&archive);
	if (tar)
		waitpid(tar, NULL, 0);
	return tar &&
	       (!status ||
		fail(error,
		     "cannot put the collector on %s; it needs tar, and room in a ~/.cache that may hold programs",
		     host));
}

bool kit_install(const char *host, GError **error)
{
	kit_command();

	g_autofree char *script = g_strdup_printf(
		"[ \"$(uname -sm)\" = 'Linux x86_64' ] || exit %d; [ -d %s ] || exit %d",
		WRONG_MACHINE, kit.directory, ABSENT);
	GPid ssh = ssh_start(host, script, STREAM_NONE, STREAM_NONE, error);
	int status = ssh_wait(ssh);

	if (!ssh || !status)
		return ssh;
	if (status == WRONG_MACHINE)
		return fail(error,
			    "%s is not an x86-64 Linux machine, which is all that sep can sample",
			    host);
	if (status != ABSENT)
		return fail(error, "cannot reach %s; `ssh %s true` must work first", host, host);
	return send_kit(host, error);
}

#define ENTER_RUN "run=" RUNS "/%s; "

#define EXIT_AS_RUN "exit \"$(cat \"$run/status\" || echo 1)\""

#define BACKGROUND_RUN "background"

static int interruption = -1;
static volatile sig_atomic_t interrupted_by;

const char *target_background_run(const struct target *target)
{
	return target->sudo ? BACKGROUND_RUN "_sudo" : BACKGROUND_RUN;
}

static void on_interrupt(int number)
{
	int saved = errno;

	interrupted_by = number;
	eventfd_write(interruption, 1);
	errno = saved;
}

void target_catch_interrupts(void)
{
	struct sigaction action = { .sa_handler = on_interrupt,
				    .sa_flags = SA_RESTART | SA_RESETHAND };

	interruption = eventfd(0, EFD_CLOEXEC);
	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
}

int target_interrupted_by(void)
{
	return interrupted_by;
}

static void append_sepctl(GString *script, const struct target *target, char *const *words,
			  bool records)
{
	g_string_append_printf(script, "%s%s %s%s", target->sudo ? "sudo -n " : "", kit_command(),
			       *words, records ? " -o \"$run/out\"" : "");
	while (*++words) {
		g_autofree char *quoted = g_shell_quote(*words);

		g_string_append_printf(script, " %s", quoted);
	}
}

static GString *begin_script(const char *run)
{
	GString *script = g_string_new(NULL);

	g_string_printf(script, ENTER_RUN "(umask 077; mkdir -p \"$run\") || exit; ", run);
	return script;
}

int target_run(const struct target *target, char *const *words, GError **error)
{
	g_autoptr(GString) script = g_string_new(NULL);

	append_sepctl(script, target, words, false);
	return ssh_run(target->host, script->str, STREAM_NONE, STREAM_OURS, error);
}

int target_start(const struct target *target, char *const *words, GError **error)
{
	g_autoptr(GString) script = begin_script(target_background_run(target));

	g_string_append(
		script,
		"[ ! -e \"$run/out\" ] || { echo 'sepctl: a collection is running there, or its "
		"recording is waiting; get it with sepctl stop --host' >&2; exit 1; }; "
		"rm -f \"$run/status\"; ");
	append_sepctl(script, target, words, true);
	return ssh_run(target->host, script->str, STREAM_NONE, STREAM_OURS, error);
}

int target_stop(const struct target *target, char *const *words, GError **error)
{
	g_autoptr(GString) script = begin_script(target_background_run(target));

	append_sepctl(script, target, words, false);
	g_string_append(script, " || exit; echo 0 >\"$run/status\"; exit 0");
	return ssh_run(target->host, script->str, STREAM_NONE, STREAM_NONE, error);
}

/* Whether ssh ends within the time (-1 for no limit), and before `news` is readable. */
static bool ends_first(GPid ssh, int news, int milliseconds)
{
	AUTO_CLOSE int ended = process_watch(ssh);
	struct pollfd both[] = { { .fd = news, .events = POLLIN },
				 { .fd = ended, .events = POLLIN } };

	return ended < 0 || (TEMP_FAILURE_RETRY(poll(both, 2, milliseconds)) && !both[0].revents);
}

/* Ends a guarded command, whose own connection is `ssh`. Returns its status. */
static int interrupt_run(const struct target *target, const char *run, GPid ssh)
{
	enum { LAST_OUTPUT_MS = 3000 };
	g_autofree char *script = g_strdup_printf(
		ENTER_RUN
		"await() { for try in 1 2 3 4 5 6 7 8 9 10; do [ -s \"$run/$1\" ] || sleep 0.3; done; }; "
		"await pid; pid=$(cat \"$run/pid\") && [ ! -s \"$run/status\" ] && %skill \"$pid\" && "
		"while %skill -0 \"$pid\" 2>/dev/null && [ ! -s \"$run/status\" ]; do sleep 0.1; done; "
		"await status; " EXIT_AS_RUN,
		run, target->sudo ? "sudo -n " : "", target->sudo ? "sudo -n " : "");
	int status = ssh_run(target->host, script, STREAM_NONE, STREAM_NONE, NULL);

	/* What the command left running may hold its output open. */
	if (!ends_first(ssh, -1, LAST_OUTPUT_MS))
		kill(ssh, SIGTERM);
	ssh_wait(ssh);
	return status;
}

int target_run_guarded(const struct target *target, char *const *words, const char *run, int input,
		       GError **error)
{
	g_autoptr(GString) script = begin_script(run);
	g_autofree char *last_word = g_strdup_printf(ENTER_RUN EXIT_AS_RUN, run);

	/* The relays go on reading when the connection is gone, so the workload gets no SIGPIPE. */
	g_string_append(script, "trap '' HUP; relay() { cat 2>/dev/null || cat >/dev/null; }; "
				"{ { sh -c 'echo $$ >\"$0/pid\"; exec \"$@\" 3>&-' \"$run\" ");
	append_sepctl(script, target, words, true);
	g_string_append_printf(
		script, "; echo $? >\"$run/status\"; } 2>&1 >&3 | relay >&2; } 3>&1 | relay; %s",
		last_word);

	GPid ssh = ssh_start(target->host, script->str, input, STREAM_OURS, error);
	g_autofree char *check = g_strdup_printf(ENTER_RUN "[ -s \"$run/status\" ]", run);

	if (!ssh)
		return ERROR_FAILED;
	if (!ends_first(ssh, interruption, -1))
		return interrupt_run(target, run, ssh);

	int status = ssh_wait(ssh);

	if (status != SSH_LOST)
		return status;
	/* The command may have had that status itself, or have ended since. */
	if (!ssh_run(target->host, check, STREAM_NONE, STREAM_NONE, NULL))
		return ssh_run(target->host, last_word, STREAM_NONE, STREAM_NONE, NULL);
	return fail(
		error,
		"the connection to %s was lost. The run goes on there; when it has ended, get it with `sepctl fetch --host %s`",
		target->host, target->host);
}
