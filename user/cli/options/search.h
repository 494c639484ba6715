/* The options that say where else to look for binaries and sources. */
#pragma once

#include "cli/command.h"
#include "resolve/resolve.h"

void search_paths_add_options(struct search_paths *search, struct options *options);
void search_paths_free(struct search_paths *search);
