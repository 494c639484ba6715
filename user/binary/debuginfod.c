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

char *debuginfod_fetch(enum debuginfod_kind kind, const char *build_id)
{
	const char *servers = getenv(DEBUGINFOD_URLS_ENV_VAR);
	void *library =
		servers && *servers && is_hex_id(build_id) ? dlopen(LIBRARY, RTLD_NOW) : NULL;
	debuginfod_client *client = library ? FUNCTION(library, debuginfod_begin)() : NULL;
	char *path = NULL;

	if (!client)
		return NULL;
	FUNCTION(library, debuginfod_set_progressfn)(client, show_progress);

	__auto_type find = kind == DEBUGINFOD_EXECUTABLE
				   ? FUNCTION(library, debuginfod_find_executable)
				   : FUNCTION(library, debuginfod_find_debuginfo);
	AUTO_CLOSE int fd = find(client, (const unsigned char *)build_id, 0, &path);

	FUNCTION(library, debuginfod_end)(client);
	return fd >= 0 ? path : NULL;
}
