#include "collector/background.h"

#include <unistd.h>

#include "collector/control.h"
#include "system/rights.h"

static char *link_path(const char *host)
{
	g_autofree char *directory = rights_cache_directory("sessions");
	g_autofree char *session =
		g_strjoin("@", control_session(), host ?: g_get_host_name(), NULL);
	g_autofree char *name = g_uri_escape_string(session, "@", FALSE);

	return g_build_filename(directory, name, NULL);
}

void background_remember(const char *host, const char *path)
{
	g_autofree char *link = link_path(host);

	unlink(link);
	if (symlink(path, link))
		return;
}

char *background_take(const char *host)
{
	g_autofree char *link = link_path(host);
	char *path = g_file_read_link(link, NULL);

	unlink(link);
	return path;
}
