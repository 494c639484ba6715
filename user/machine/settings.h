/*
 * Kernel settings that are changed for a while and always put back. Three things see to that:
 * settings_restore; a guardian process, if this one dies; and, if the guardian dies too, the next
 * sepctl, from a journal under /run.
 */
#pragma once

#include "base/array.h"
#include "base/error.h"

struct setting {
	char *path; /* under /sys or /proc/sys */
	char *value;
};

typedef ARRAY(struct setting) setting_list;

void setting_list_add(setting_list *list, const char *path, const char *value);
void setting_list_free(setting_list *list);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(setting_list, setting_list_free)

struct saved_settings;

/*
 * Writes each setting, all or none. Needs root. One process at a time may hold a `purpose`, which
 * is a plain word. The guardian acts once this process has exited and its files are released.
 */
struct saved_settings *settings_change(const char *purpose, const setting_list *wanted,
				       GError **error);

/* Puts the old values back, in reverse order. Takes NULL. */
void settings_restore(struct saved_settings *saved);
typedef struct saved_settings saved_settings_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(saved_settings_t, settings_restore)

/* Puts back whatever a dead process and its dead guardian left changed. */
void settings_recover(void);

/*
 * The NMI watchdog is a perf event on every CPU, so it must rest while the driver has the PMU.
 * Sets *saved, or leaves it NULL if the watchdog is off. Restore it only after the PMU is released.
 */
bool watchdog_suspend(struct saved_settings **saved, GError **error);
