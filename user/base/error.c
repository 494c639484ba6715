#include "base/error.h"

#include <errno.h>
#include <stdio.h>

#include "base/text.h"

void error_set_from_errno(GError **error, const char *format, ...)
{
	int cause = errno;
	g_autofree char *what = FORMATTED(format);

	g_set_error(error, SEP_ERROR, ERROR_FAILED, "%s: %s", what, g_strerror(cause));
	errno = cause;
}

void say(const char *format, ...)
{
	g_autofree char *message = FORMATTED(format);
	g_auto(GStrv) lines = g_strsplit(message, "\n", -1);
	for (char **line = lines; *line; line++) {
		g_autofree char *safe = text_printable(*line);

		fprintf(stderr, "%s%s\n", line == lines ? "sepctl: " : "        ", safe);
	}
}
