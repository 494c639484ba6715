#include "cli/destination.h"

#include <string.h>
#include <unistd.h>

void destination_add_options(struct destination *destination, struct options *options)
{
	const struct option_entry entries[] = {
		OPTION_TEXT("output", "FILE", &destination->path,
			    "The file to write; - is standard output", .letter = 'o'),
		OPTION_FLAG("force", &destination->force, "Replace it if it exists"),
		{ 0 },
	};

	command_add_options(options, NULL, entries);
}

static bool is_stream(const char *path)
{
	return g_file_test(path, G_FILE_TEST_EXISTS) &&
	       (g_str_has_prefix(path, "/dev/fd/") || g_str_has_prefix(path, "/dev/std") ||
		g_str_has_prefix(path, "/proc/") || !g_file_test(path, G_FILE_TEST_IS_REGULAR));
}

bool destination_open(struct destination *destination, GError **error)
{
	const char *path = destination->path;

	if (!path || !strcmp(path, "-")) {
		destination->stream = stdout;
	} else if (is_stream(path)) {
		destination->stream = fopen(path, "ae");
	} else if (!destination->force &&
		   g_file_test(path, G_FILE_TEST_EXISTS | G_FILE_TEST_IS_SYMLINK)) {
		return fail(error, "%s exists; choose another name, or replace it with --force",
			    path);
	} else {
		int fd = draft_open(&destination->draft, path);

		if (fd < 0)
			return fail_errno(error, "name another place with -o; cannot create %s",
					  path);
		destination->is_file = true;
		destination->stream = fdopen(fd, "w");
	}
	return destination->stream || fail_errno(error, "cannot write %s", path);
}

/* A full disk may show only now, and must before the old file goes. */
static bool publish(struct destination *destination)
{
	int fd = fileno(destination->stream);

	return !((destination->force || destination->draft.temporary) && fsync(fd)) &&
	       draft_publish(&destination->draft, fd, destination->path, destination->force);
}

bool destination_finish(struct destination *destination, GError **error)
{
	return (!fflush(destination->stream) && !ferror(destination->stream) &&
		(!destination->is_file || publish(destination))) ||
	       fail_errno(error, "cannot write %s", destination->path ?: "the output");
}

void destination_free(struct destination *destination)
{
	if (destination->stream && destination->stream != stdout)
		fclose(destination->stream);
	draft_free(&destination->draft);
}
