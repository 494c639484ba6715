#include "remote/kit.h"

#include <link.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "events/catalogue.h"
#include "machine/installed_module.h"
#include "remote/ssh.h"
#include "system/file.h"

enum { ABSENT = 3, WRONG_MACHINE = 4 };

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

static void *list_kit(void *unused)
{
	g_autoptr(GChecksum) identity = g_checksum_new(G_CHECKSUM_SHA1);
	const char *loader = "";

	kit.files = g_ptr_array_new();
	g_ptr_array_add(kit.files, g_file_read_link("/proc/self/exe", NULL));
	/* The two libraries that are loaded on demand may be needed there too. */
	libpfm_unusable_reason();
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
	return NULL;
}

const char *kit_command(void)
{
	static GOnce listed = G_ONCE_INIT;

	g_once(&listed, list_kit, NULL);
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
