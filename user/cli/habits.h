/* perf's commands and options: ours that mean the same, or what to use instead. */
#pragma once

#include <stdbool.h>

/* A command's own option of the same letter or name comes first. */
struct option_habit {
	const char
		*commands; /* between spaces; NULL for all that have the first option of `ours` */
	char letter;
	const char *name;
	/* One of these two. In the words of `ours`, % stands for the value, if it takes one. */
	const char *ours, *advice;
	bool first_item; /* the value ends at its first comma */
};

struct command_habit {
	const char *name;
	const char *ours, *option; /* a command that does the same, perhaps given one option */
	const char *advice;
};

/* Each ends with an empty row. */
extern const struct option_habit option_habits[];
extern const struct command_habit command_habits[];
