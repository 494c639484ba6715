#include "cli/options/search.h"

void search_paths_add_options(struct search_paths *search, GOptionContext *options)
{
	const GOptionEntry entries[] = {
		{ "search-binaries", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &search->binaries,
		  "Also look here for binaries and debug files", "DIR" },
		{ "search-sources", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &search->sources,
		  "Also look here for source files", "DIR" },
		{ "map-path", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &search->mappings,
		  "Look under NEW for what was under OLD", "OLD=NEW" },
		{ "debuginfod", 0, 0, G_OPTION_ARG_NONE, &search->debuginfod,
		  "Ask the servers in DEBUGINFOD_URLS for whatever is missing", NULL },
		{ 0 },
	};

	g_option_context_add_main_entries(options, entries, NULL);
}

void search_paths_free(struct search_paths *search)
{
	g_strfreev(search->binaries);
	g_strfreev(search->sources);
	g_strfreev(search->mappings);
}
