#include "machine/watchdog.h"

#include "system/file.h"

#define WATCHDOG "/proc/sys/kernel/nmi_watchdog"

bool watchdog_suspend(struct loan **loan, GError **error)
{
	g_auto(setting_list) off = { 0 };

	/* Where there is no watchdog, even writing 0 fails. */
	if (!file_number(WATCHDOG, 0))
		return true;
	setting_list_add(&off, WATCHDOG, "0");
	*loan = settings_borrow("watchdog", &off, error);
	if (!*loan)
		g_prefix_error(error, "the NMI watchdog holds a counter, and ");
	return *loan;
}
