/* --host and --sudo, and the command line that is left for the target. */
#include "cli/command.h"
#include "cli/hosts.h"

static gboolean check_hosts(GOptionContext *options, GOptionGroup *group, void *data,
			    GError **error)
{
	const struct hosts *hosts = data;

	if (hosts->sudo && !hosts->names)
		return fail_usage(
			error, "--sudo goes with --host; on this machine, run `sudo sepctl ...`");
	for (char **name = hosts->names; name && *name; name++) {
		if (!*g_strstrip(*name))
			return fail_usage(error, "--host needs a name");
		for (char **earlier = hosts->names; earlier < name; earlier++)
			if (!strcmp(*earlier, *name))
				return fail_usage(error, "--host %s is given twice", *name);
	}
	return TRUE;
}

void hosts_add_options(struct hosts *hosts, GOptionContext *options, char **argv)
{
	const GOptionEntry entries[] = {
		{ "host", 0, 0, G_OPTION_ARG_STRING_ARRAY, &hosts->names,
		  "Do this on another machine, through ssh; may be repeated", "[USER@]HOST" },
		{ "sudo", 0, 0, G_OPTION_ARG_NONE, &hosts->sudo, "With --host: use sudo there" },
		{ 0 },
	};
	GOptionGroup *checks = g_option_group_new("hosts", "", "", hosts, NULL);

	hosts->words = g_strdupv(argv);
	g_option_group_set_parse_hooks(checks, NULL, check_hosts);
	g_option_context_add_group(options, checks);
	g_option_context_add_main_entries(options, entries, NULL);
}

void hosts_free(struct hosts *hosts)
{
	g_strfreev(hosts->names);
	g_strfreev(hosts->words);
}

/* The words of a local option, with its value; 0 for any other. */
static unsigned local_words(const char *word)
{
	static const char *const with_values[] = { "--host", "--output", "--search-binaries",
						   "--search-sources", "--map-path" };

	for (size_t i = 0; i < G_N_ELEMENTS(with_values); i++) {
		size_t length = strlen(with_values[i]);

		if (!strncmp(word, with_values[i], length) && strchr("=", word[length]))
			return word[length] ? 1 : 2;
	}
	return !strcmp(word, "--sudo");
}

char **hosts_words(const struct hosts *hosts, unsigned arguments, const char *extra)
{
	g_autoptr(GStrvBuilder) words = g_strv_builder_new();
	unsigned count = g_strv_length(hosts->words);
	g_autofree char *command = g_ascii_strdown(hosts->words[0], -1);

	g_strv_builder_add_many(words, command, extra, NULL);
	for (unsigned i = 1, options_end = count - arguments; i < count;) {
		const char *word = hosts->words[i];

		if (!strcmp(word, "--"))
			options_end = MIN(options_end, i);

		bool is_option = i < options_end;
		const char *letter = is_option ? command_short_option(word) : NULL;
		unsigned local = is_option ? local_words(word) : 0;

		if (letter && *letter == 'o') {
			g_autofree char *switches = g_strndup(word, letter - word);

			if (switches[1])
				g_strv_builder_add(words, switches);
			local = letter[1] ? 1 : 2;
		}
		if (!local)
			g_strv_builder_add(words, word);
		i += local ?: 1;
	}
	return g_strv_builder_end(words);
}
