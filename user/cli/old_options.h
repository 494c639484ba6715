/* Temporary: lets tables of GOptionEntry reach the new parser. */
#pragma once

#include "cli/command.h"

static inline void add_old_options(struct options *options, const char *title,
				   const GOptionEntry *old, void *data)
{
	for (; old && old->long_name; old++) {
		struct option_entry rows[2] = { { .name = old->long_name,
						  .letter = old->short_name,
						  .help = old->description } };

		if (old->arg != G_OPTION_ARG_NONE && !(old->flags & G_OPTION_FLAG_NO_ARG))
			rows->value = old->arg_description ?: "VALUE";
		if (old->arg == G_OPTION_ARG_NONE)
			rows->flag = old->arg_data;
		else if (old->arg == G_OPTION_ARG_CALLBACK)
			rows->take = old->arg_data;
		else
			rows->text = old->arg_data;
		command_add_options(options, title, rows, data);
	}
}

static inline struct options *old_command_options(const struct command *command,
						  const GOptionEntry *entries)
{
	struct options *options = command_options(command, NULL);

	add_old_options(options, NULL, entries, NULL);
	return options;
}

#define GOptionContext options_t
#define g_option_context_add_main_entries(options, entries, unused) \
	add_old_options(options, NULL, entries, NULL)
#define command_options(command, entries) \
	_Generic((entries), const GOptionEntry *: old_command_options, default: command_options)(command, entries)
#define OLD_GROUP(options, name, title, entries, data) \
	add_old_options(options, title, entries, data)
#define FIFTH(a, b, c, d, e, chosen, ...) chosen
#define command_add_options(...) FIFTH(__VA_ARGS__, OLD_GROUP, command_add_options, 0)(__VA_ARGS__)
