#include <stdio.h>

#include "cli/command.h"
#include "cli/hosts.h"

static int run(int argc, char **argv, GError **error)
{
	g_auto(hosts_t) hosts = { 0 };
	g_auto(inputs_t) inputs = { 0 };
	g_autoptr(GOptionContext) options = command_options(&fetch_command, NULL);
	g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);

	hosts_add_options(&hosts, options, argv);
	search_paths_add_options(&inputs.search, options);
	if (!command_parse(options, &argc, &argv, error) || !command_no_arguments(argv, error) ||
	    !search_paths_check(&inputs.search, error))
		return ERROR_USAGE;
	if (!hosts.names)
		return fail_usage(error, "say where from, with --host");

	int status = hosts_fetch(&hosts, &inputs.search, paths, error);

	for (unsigned i = 0; i < paths->len; i++)
		puts(paths->pdata[i]);
	return status || paths->len ? status
				    : fail(error, "no finished recording is waiting there");
}

const struct command fetch_command = {
	"fetch",
	"",
	"Get the recordings that a lost connection left on a host",
	"sepctl fetch --host bench7",
	run,
};
