/* Errors travel up as GError and are printed once, by main. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define SEP_ERROR g_quark_from_static_string("sep")

/* The codes are the exit statuses. */
enum {
	ERROR_FAILED = 1,
	ERROR_USAGE,
	/* Only a gate tells these two from the first: see cli/judging.h. */
	ERROR_COMMAND,
	ERROR_UNDECIDED,
};

/* Each sets *error and is false, so that `return fail(...)` reads well. Say what to do next. */
#define fail(error, ...) (g_set_error(error, SEP_ERROR, ERROR_FAILED, __VA_ARGS__), false)
#define fail_usage(error, ...) (g_set_error(error, SEP_ERROR, ERROR_USAGE, __VA_ARGS__), false)
/* Appends ": " and the text for errno, which it preserves. */
#define fail_errno(error, ...) (error_set_from_errno(error, __VA_ARGS__), false)

/* In a function whose last parameters are `format, ...`: their text, which the caller frees. */
#define FORMATTED(format)                                           \
	({                                                          \
		va_list arguments_;                                 \
		va_start(arguments_, format);                       \
		char *text_ = g_strdup_vprintf(format, arguments_); \
		va_end(arguments_);                                 \
		text_;                                              \
	})

void error_set_from_errno(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* One line on standard error, made safe for a terminal. */
void say(const char *format, ...) G_GNUC_PRINTF(1, 2);
