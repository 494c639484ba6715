#include "cli/background.h"

#include <unistd.h>

#include "base/rights.h"
#include "collect/control.h"

static char *link_path(void)
{
	g_autofree char *directory = rights_cache_directory("sessions");
	g_autofree char *session = g_strjoin("@", control_session(), g_get_host_name(), NULL);
	g_autofree char *name = g_uri_escape_string(session, "@", FALSE);

	return g_build_filename(directory, name, NULL);
}

void background_remember(const char *path)
{
	g_autofree char *link = link_path();

	unlink(link);
	if (symlink(path, link))
		return;
}

char *background_take(void)
{
	g_autofree char *link = link_path();
	char *path = g_file_read_link(link, NULL);

	unlink(link);
	return path;
}
