#include "cli/options/search.h"

void search_paths_add_options(struct search_paths *search, struct options *options)
{
	const struct option_entry entries[] = {
		OPTION_LIST("search-binaries", "DIR", &search->binaries,
			    "Also look here for binaries and debug files", .local = true),
		OPTION_LIST("search-sources", "DIR", &search->sources,
			    "Also look here for source files", .local = true),
		OPTION_LIST("map-path", "OLD=NEW", &search->mappings,
			    "Look under NEW for what was under OLD", .local = true),
		OPTION_FLAG("debuginfod", &search->debuginfod,
			    "Ask the servers in DEBUGINFOD_URLS for whatever is missing"),
		{ 0 },
	};

	command_add_options(options, NULL, entries);
}

void search_paths_free(struct search_paths *search)
{
	g_strfreev(search->binaries);
	g_strfreev(search->sources);
	g_strfreev(search->mappings);
}
