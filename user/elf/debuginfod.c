#include "elf/debuginfod.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "system/file.h"
#include "system/progress.h"

/* Linking the library would load curl and TLS, and slow the start of every command. */
#define LIBRARY "libdebuginfod.so.1"
#define DEFAULTS "/etc/debuginfod"
#define FUNCTION(library, name) ((__typeof__(name) *)dlsym(library, #name))

static int show_progress(debuginfod_client *client, long done, long total)
{
	progress_update("Downloading debug information", MAX(done, 0), MAX(total, 1));
	return 0;
}

/* A login shell joins the files of this directory into DEBUGINFOD_URLS. */
static bool has_server_by_default(const char *servers)
{
	g_autoptr(GDir) directory = g_dir_open(DEFAULTS, 0, NULL);

	for (const char *name; directory && (name = g_dir_read_name(directory));) {
		g_autofree char *text =
			g_str_has_suffix(name, ".urls") ? file_text(DEFAULTS "/%s", name) : NULL;
		g_auto(GStrv) urls = g_strsplit_set(text ?: "", " \t\n", -1);

		for (char **url = urls; *url; url++)
			if (**url && strstr(servers, *url))
				return true;
	}
	return false;
}

bool debuginfod_may_ask(const struct search_paths *search, const char *binary)
{
	const char *servers = getenv(DEBUGINFOD_URLS_ENV_VAR);

	if (!search || !servers || !search->resolving)
		return search && search->debuginfod;
	return search->debuginfod || path_is_packaged(binary) || !has_server_by_default(servers);
}

char *debuginfod_fetch(enum debuginfod_kind kind, const char *build_id, const char *source)
{
	static atomic_bool timed_out; /* once is enough to wait */
	const char *servers = getenv(DEBUGINFOD_URLS_ENV_VAR);
	void *library = servers && *servers && !timed_out && is_hex_id(build_id)
				? dlopen(LIBRARY, RTLD_NOW)
				: NULL;
	debuginfod_client *client = library ? FUNCTION(library, debuginfod_begin)() : NULL;
	char *path = NULL;

	if (!client)
		return NULL;
	FUNCTION(library, debuginfod_set_progressfn)(client, show_progress);

	const unsigned char *id = (const unsigned char *)build_id;
	AUTO_CLOSE int fd = -1;

	if (kind == DEBUGINFOD_DEBUG_FILE)
		fd = FUNCTION(library, debuginfod_find_debuginfo)(client, id, 0, &path);
	else if (kind == DEBUGINFOD_EXECUTABLE)
		fd = FUNCTION(library, debuginfod_find_executable)(client, id, 0, &path);
	else
		fd = FUNCTION(library, debuginfod_find_source)(client, id, 0, source, &path);
	FUNCTION(library, debuginfod_end)(client);
	if (fd == -ETIME)
		timed_out = true;
	return fd >= 0 ? path : NULL;
}
