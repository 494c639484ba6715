#include "cli/destination.h"

#include <string.h>

void destination_add_options(struct destination *destination, GOptionContext *options)
{
	const GOptionEntry entries[] = {
		{ "output", 'o', 0, G_OPTION_ARG_FILENAME, &destination->path,
		  "The file to write; - is standard output", "FILE" },
		{ "force", 0, 0, G_OPTION_ARG_NONE, &destination->force,
		  "Replace it if it exists" },
		{ 0 },
	};

	g_option_context_add_main_entries(options, entries, NULL);
}

bool destination_open(struct destination *destination, GError **error)
{
	const char *path = destination->path;

	if (!path || !strcmp(path, "-")) {
		destination->stream = stdout;
	} else if (g_file_test(path, G_FILE_TEST_EXISTS) &&
		   (g_str_has_prefix(path, "/dev/fd/") || !strcmp(path, "/dev/stdout") ||
		    !g_file_test(path, G_FILE_TEST_IS_REGULAR))) {
		destination->stream = fopen(path, "ae");
	} else {
		int fd = output_create(&destination->output, path, destination->force, error);

		if (fd < 0)
			return false;
		destination->stream = fdopen(fd, "w");
	}
	return destination->stream || fail_errno(error, "cannot write %s", path);
}

bool destination_finish(struct destination *destination, GError **error)
{
	if (fflush(destination->stream) || ferror(destination->stream))
		return fail_errno(error, "cannot write %s", destination->path ?: "the output");
	return !destination->output.path || output_keep(&destination->output, error);
}

void destination_free(struct destination *destination)
{
	if (destination->stream && destination->stream != stdout)
		fclose(destination->stream);
	output_free(&destination->output);
	g_free(destination->path);
}
