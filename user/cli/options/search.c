#include "cli/options/search.h"

static bool take_debuginfod(const char *option, const char *text, void *search, GError **error)
{
	((struct search_paths *)search)->debuginfod = true;
	return true;
}

void search_paths_add_options(struct search_paths *search, struct options *options)
{
	const struct option_entry entries[] = {
		{ .name = "search-binaries",
		  .value = "DIR",
		  .list = &search->binaries,
		  .local = true,
		  .help = "Also look here for binaries and debug files" },
		{ .name = "search-sources",
		  .value = "DIR",
		  .list = &search->sources,
		  .local = true,
		  .help = "Also look here for source files" },
		{ .name = "map-path",
		  .value = "OLD=NEW",
		  .list = &search->mappings,
		  .local = true,
		  .help = "Look under NEW for what was under OLD" },
		{ .name = "debuginfod",
		  .take = take_debuginfod,
		  .help = "Ask the servers in DEBUGINFOD_URLS for whatever is missing" },
		{ 0 },
	};

	command_add_options(options, NULL, entries, search);
}

void search_paths_free(struct search_paths *search)
{
	g_strfreev(search->binaries);
	g_strfreev(search->sources);
	g_strfreev(search->mappings);
}
