/* Shim. */
#include "collect/launch.h"
#include "machine/noise.h"

static inline void layout_refresh(const struct plan *plan, const char *command)
{
	g_auto(GStrv) words = NULL;
	g_autofree char *program = g_shell_parse_argv(command, NULL, &words, NULL)
					   ? launch_find_program(plan, words[0])
					   : NULL;

	noise_refresh_layout(program);
}
