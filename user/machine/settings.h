/*
 * Kernel settings that are changed for a while and always put back. Three things see to that:
 * settings_return; a guardian process, if this one dies; and, if the guardian dies too, the next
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

struct loan;

/*
 * Writes each setting, all or none. Needs root. One process at a time may hold a `purpose`, which
 * is a plain word. The guardian acts once this process has exited and its files are released.
 */
struct loan *settings_borrow(const char *purpose, const setting_list *wanted, GError **error);

/* Puts the old values back, in reverse order. Takes NULL. */
void settings_return(struct loan *loan);
typedef struct loan loan_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(loan_t, settings_return)

/* Puts back whatever a dead process and its dead guardian left changed. */
void settings_recover(void);
