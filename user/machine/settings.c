#include "machine/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "system/file.h"
#include "system/older_linux.h"
#include "system/rights.h"

/*
 * A journal has two lines for each setting: its path and its old value. It is locked while anyone
 * who will restore it lives, and is emptied rather than removed, so that the lock has no race.
 */
#define JOURNALS "/run/sep-settings"
#define WATCHDOG "/proc/sys/kernel/nmi_watchdog"

struct saved_settings {
	setting_list old;
	int journal;
	int guardian; /* a byte dismisses it; end of file sets it to work */
};

void setting_list_add(setting_list *list, const char *path, const char *value)
{
	array_push(list, (struct setting){ g_strdup(path), g_strdup(value) });
}

void setting_list_free(setting_list *list)
{
	for_each(setting, list) {
		g_free(setting->path);
		g_free(setting->value);
	}
	array_free(list);
}

/* Safe after fork, as is restore. Some settings refuse even the value that they have. */
static bool write_setting(const struct setting *setting)
{
	AUTO_CLOSE int reading = open(setting->path, O_RDONLY | O_CLOEXEC);
	char now[64] = "";

	if (read(reading, now, sizeof(now) - 1) > 0)
		now[strcspn(now, "\n")] = '\0';
	if (!strcmp(now, setting->value))
		return true;

	AUTO_CLOSE int fd = open(setting->path, O_WRONLY | O_TRUNC | O_CLOEXEC);

	return fd >= 0 && file_write(fd, setting->value, strlen(setting->value));
}

/* Returns a setting that could not be put back, if there is one. */
static const struct setting *restore(const setting_list *old, int journal)
{
	const struct setting *failed = NULL;

	for (uint32_t i = old->count; i--;)
		if (!write_setting(&old->items[i]))
			failed = &old->items[i];
	TEMP_FAILURE_RETRY(ftruncate(journal, 0));
	return failed;
}

static void restore_or_say(const setting_list *old, int journal)
{
	const struct setting *failed = restore(old, journal);

	if (failed)
		say("cannot put %s back; write '%s' to it", failed->path, failed->value);
}

/* The caller holds the lock. */
static void replay(int journal)
{
	g_autofree char *text = file_text("/proc/self/fd/%d", journal);
	g_auto(GStrv) lines = g_strsplit(text ?: "", "\n", -1);
	g_auto(setting_list) old = { 0 };

	for (char **line = lines; line[0] && line[1]; line += 2)
		setting_list_add(&old, line[0], line[1]);
	if (old.count)
		say("putting back %u kernel setting%s that a killed sepctl left changed", old.count,
		    old.count == 1 ? "" : "s");
	restore_or_say(&old, journal);
}

static int lock_journal(const char *purpose)
{
	g_autofree char *path = g_build_filename(JOURNALS, purpose, NULL);
	int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

	if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB))
		file_close(&fd);
	return fd;
}

void settings_recover(void)
{
	AS_ROOT;
	g_autoptr(GDir) journals = g_dir_open(JOURNALS, 0, NULL);

	for (const char *name; journals && (name = g_dir_read_name(journals));) {
		AUTO_CLOSE int journal = lock_journal(name);

		if (journal >= 0)
			replay(journal);
	}
}

static G_NORETURN void guard(const struct saved_settings *saved, int channel, pid_t owner)
{
	enum { CHANNEL, JOURNAL, KEPT };
	int kept[KEPT] = { channel, saved->journal };
	sigset_t all;
	char dismissed;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	prctl(PR_SET_NAME, "sep-guardian");
	/* Holding the owner's device, events or pipes would keep them alive. */
	for (int i = 0; i < KEPT; i++)
		kept[i] = fcntl(kept[i], F_DUPFD, KEPT);
	for (int i = 0; i < KEPT; i++)
		dup2(kept[i], i);
	closefrom(KEPT);

	struct pollfd ended = { .fd = process_watch(owner), .events = POLLIN };

	if (write(CHANNEL, "", 1) == 1 && read(CHANNEL, &dismissed, 1) == 1)
		_exit(0);
	/* The channel may close before the owner's other files do, the driver's among them. */
	poll(&ended, 1, ended.fd < 0 ? 0 : 10000);
	restore(&saved->old, JOURNAL);
	_exit(0);
}

/* It is a grandchild in a session of its own: no wait sees it, and no group signal reaches it. */
static bool start_guardian(struct saved_settings *saved, GError **error)
{
	pid_t owner = getpid();
	int ends[2];
	char ready;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return fail_errno(error, "cannot start the process that guards kernel settings");

	pid_t child = fork();

	if (child == 0) {
		setsid();
		if (fork() == 0)
			guard(saved, ends[1], owner);
		_exit(0);
	}
	close(ends[1]);
	saved->guardian = ends[0];
	if (child > 0)
		TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
	return TEMP_FAILURE_RETRY(read(saved->guardian, &ready, 1)) == 1 ||
	       fail(error, "cannot start the process that guards kernel settings");
}

static bool open_journal(struct saved_settings *saved, const char *purpose, GError **error)
{
	g_mkdir_with_parents(JOURNALS, 0700);
	saved->journal = lock_journal(purpose);
	if (saved->journal < 0 && errno == EWOULDBLOCK)
		return fail(error, "another sepctl holds the %s settings; wait for it to finish",
			    purpose);
	if (saved->journal < 0)
		return fail_errno(error, "the %s settings need root (use sudo): " JOURNALS,
				  purpose);
	replay(saved->journal);
	return true;
}

static bool note_old_values(struct saved_settings *saved, const setting_list *wanted,
			    GError **error)
{
	g_autoptr(GString) text = g_string_new(NULL);

	for_each(setting, wanted) {
		g_autofree char *value = file_text("%s", setting->path);

		if (!value || !*value || strchr(value, '\n'))
			return fail(error, "cannot read %s, so it is left alone", setting->path);
		if (access(setting->path, W_OK))
			return fail_errno(error, "cannot change %s", setting->path);
		setting_list_add(&saved->old, setting->path, value);
		g_string_append_printf(text, "%s\n%s\n", setting->path, value);
	}
	return file_write(saved->journal, text->str, text->len) ||
	       fail_errno(error, "cannot write to " JOURNALS);
}

struct saved_settings *settings_change(const char *purpose, const setting_list *wanted,
				       GError **error)
{
	AS_ROOT;
	g_autoptr(saved_settings_t) saved = g_new(struct saved_settings, 1);

	*saved = (struct saved_settings){ .journal = -1, .guardian = -1 };
	if (!open_journal(saved, purpose, error) || !note_old_values(saved, wanted, error) ||
	    !start_guardian(saved, error))
		return NULL;
	for_each(setting, wanted) {
		if (!write_setting(setting)) {
			error_set_from_errno(error, "cannot write '%s' to %s", setting->value,
					     setting->path);
			return NULL;
		}
	}
	return g_steal_pointer(&saved);
}

void settings_restore(struct saved_settings *saved)
{
	if (!saved)
		return;

	AS_ROOT;

	if (saved->journal >= 0) {
		restore_or_say(&saved->old, saved->journal);
		/* The guardian shares the lock, and may take a moment to go. */
		flock(saved->journal, LOCK_UN);
	}
	if (saved->guardian >= 0)
		send(saved->guardian, "", 1, MSG_NOSIGNAL);
	file_close(&saved->guardian);
	file_close(&saved->journal);
	setting_list_free(&saved->old);
	g_free(saved);
}

bool watchdog_suspend(struct saved_settings **saved, GError **error)
{
	g_auto(setting_list) off = { 0 };

	/* Where there is no watchdog, even writing 0 fails. */
	if (!file_number(WATCHDOG, 0))
		return true;
	setting_list_add(&off, WATCHDOG, "0");
	*saved = settings_change("watchdog", &off, error);
	if (!*saved)
		g_prefix_error(error, "the NMI watchdog holds a counter, and ");
	return *saved;
}
