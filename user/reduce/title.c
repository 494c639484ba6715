#include "reduce/title.h"

#include <string.h>

#include "base/clock.h"
#include "system/file.h"

enum { MOST_WORDS = 3 };

/* Any other word may be private. These are PostgreSQL's, nginx's and PHP-FPM's. */
static bool is_of_role(const char *word)
{
	static const char *const words[] = { "apply",
					     "archiver",
					     "autovacuum",
					     "background",
					     "cache",
					     "checkpointer",
					     "collector",
					     "io",
					     "launcher",
					     "loader",
					     "logger",
					     "logical",
					     "manager",
					     "master",
					     "parallel",
					     "pool",
					     "process",
					     "replication",
					     "startup",
					     "stats",
					     "walreceiver",
					     "walsender",
					     "walsummarizer",
					     "walwriter",
					     "worker",
					     "writer",
					     NULL };

	return g_strv_contains(words, word);
}

static bool is_plain(const char *word)
{
	return g_ascii_isalpha(*word) &&
	       !word[strspn(word, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-")];
}

/* Only the first words, since what a process is doing changes. */
static char *title_of(const char *name, const char *arguments, bool (*is_kept)(const char *word))
{
	g_auto(GStrv) words = g_strsplit(arguments, " ", 2 * MOST_WORDS + 1);

	if (!*words || !g_str_has_suffix(*words, ":") || strlen(*words) < 2 ||
	    strncmp(name, *words, strlen(*words) - 1))
		return NULL;

	g_autoptr(GString) title = g_string_new(name);
	char **word = words + 1;
	unsigned count = 0;

	/* PostgreSQL puts the cluster's name first. */
	if (*word && g_str_has_suffix(*word, ":"))
		word++;
	for (; *word && count < MOST_WORDS && is_kept(*word); word++)
		g_string_append_printf(title, "%s %s", count++ ? "" : ":", *word);
	return count ? g_strdup(title->str) : NULL;
}

void title_look(struct task *task, bool any_words)
{
	struct program *program = task->program;
	g_autofree char *arguments = file_text("/proc/%u/cmdline", program->pid);
	g_autofree char *title =
		arguments ? title_of(task->name, arguments, any_words ? is_plain : is_of_role)
			  : NULL;
	uint64_t now = clock_now();

	/* A child takes its role soon after the fork, so it is looked at ever more rarely. */
	task->title_due = now + (now - MIN(now, program->start));
	if (title && strncmp(title, program->title, sizeof(program->title) - 1)) {
		g_strlcpy(program->title, title, sizeof(program->title));
		task->row = 0;
	}
}
