#include "binary/debuginfod.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/progress.h"
#include "binary/search.h"

/* Linking the library would load curl and TLS, and slow the start of every command. */
#define LIBRARY "libdebuginfod.so.1"
#define FUNCTION(library, name) ((__typeof__(name) *)dlsym(library, #name))

static int show_progress(debuginfod_client *client, long done, long total)
{
	progress_update("Downloading debug information", MAX(done, 0), MAX(total, 1));
	return 0;
}

char *debuginfod_fetch(enum debuginfod_kind kind, const char *build_id, const char *source)
{
	const char *servers = getenv(DEBUGINFOD_URLS_ENV_VAR);
	void *library =
		servers && *servers && is_hex_id(build_id) ? dlopen(LIBRARY, RTLD_NOW) : NULL;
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
	return fd >= 0 ? path : NULL;
}
