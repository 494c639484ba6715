#include "collect/scope.h"

#include <fcntl.h>
#include <pwd.h>
#include <sched.h>

#include "base/clock.h"
#include "base/text.h"
#include "machine/perf.h"
#include "system/cgroup.h"
#include "system/file.h"
#include "system/rights.h"

/* No record tells of a change of user or cgroup, so /proc is asked this often. */
#define LOOK_INTERVAL (100 * MILLISECOND)

struct chooser {
	struct source source;
	const struct plan *plan;
	struct collection *collection;
	uid_t user;
	struct cgroup cgroup;
};

bool scope_is_narrowed(const struct plan *plan)
{
	return plan->tids.count || plan->user || plan->cgroup;
}

static bool choose_by_id(void *context, uint32_t pid, uint32_t tid, bool *chosen)
{
	const struct chooser *chooser = context;

	*chosen = false;
	for_each(given, &chooser->plan->tids)
		*chosen |= *given == tid;
	return true;
}

static bool choose_by_owner(void *context, uint32_t pid, uint32_t tid, bool *chosen)
{
	AS_ROOT;
	const struct chooser *chooser = context;
	g_autofree char *task = g_strdup_printf("/proc/%u/task/%u", pid, tid);
	g_autofree char *status = chooser->plan->user ? file_text("%s/status", task) : NULL;
	g_autofree char *users = text_line_value(status, "Uid:");
	const char *effective = users ? strchr(g_strstrip(users), '\t') : NULL;

	/* Root may have become anyone before it went. */
	if (chooser->plan->user && !effective)
		return chooser->user;
	if (effective && strtoul(effective, NULL, 10) != chooser->user)
		*chosen = false;
	else if (chooser->plan->cgroup)
		cgroup_holds(&chooser->cgroup, task, chosen);
	else
		*chosen = true;
	return true;
}

/* From Linux 5.7 on, and only in perf_event's own hierarchy. */
static bool samples_tell_of(const struct cgroup *cgroup)
{
	AS_ROOT;
	struct perf_event_attr attr = perf_attributes(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);

	attr.sample_type |= PERF_SAMPLE_CGROUP;

	AUTO_CLOSE int directory = open(cgroup->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	AUTO_CLOSE int trial = perf_open_for_cgroup(&attr, directory, sched_getcpu(), -1);

	return trial >= 0;
}

static bool find_user(const char *name, uid_t *user, GError **error)
{
	const struct passwd *account = getpwnam(name);
	guint64 number = account ? account->pw_uid : 0;

	if (!account && !g_ascii_string_to_unsigned(name, 10, 0, UINT32_MAX - 1, &number, NULL))
		return fail(error, "there is no user '%s'; give a name or a number", name);
	*user = number;
	return true;
}

static void scope_conclude(struct source *source, struct collection *collection)
{
	uint64_t doubted = reducer_doubted(collection->reducer),
		 all = doubted + reducer_kept(collection->reducer);

	if (doubted && !collection->plan->tids.count)
		note_add(
			collection->recording, "doubted",
			"%.1f%% of samples were left out, since their threads changed user or cgroup, or ended, before they could be looked up. -a keeps all.",
			100.0 * doubted / all);
}

static void scope_close(struct source *source)
{
	struct chooser *chooser = (void *)source;

	reducer_choose_threads(chooser->collection->reducer, NULL, NULL);
	chooser->collection->cgroup = NULL;
	cgroup_free(&chooser->cgroup);
	g_free(chooser);
}

struct source *scope_open(struct collection *collection, GError **error)
{
	static const struct source_ops ops = { .conclude = scope_conclude, .close = scope_close };
	const struct plan *plan = collection->plan;

	if (!scope_is_narrowed(plan))
		return NULL;

	struct chooser *chooser = g_new(struct chooser, 1);

	*chooser = (struct chooser){ .source = { &ops, plan->tids.count ? 0 : LOOK_INTERVAL },
				     .plan = plan,
				     .collection = collection };
	if ((plan->user && !find_user(plan->user, &chooser->user, error)) ||
	    (plan->cgroup && !cgroup_find(&chooser->cgroup, plan->cgroup, error))) {
		scope_close(&chooser->source);
		return NULL;
	}
	if (plan->cgroup && samples_tell_of(&chooser->cgroup))
		collection->cgroup = &chooser->cgroup;
	reducer_choose_threads(collection->reducer,
			       plan->tids.count ? choose_by_id : choose_by_owner, chooser);

	g_autofree char *subject = plan_subject(plan);

	note_add(collection->recording, "scope", "Sampling was limited to %c%s.",
		 g_ascii_tolower(*subject), subject + 1);
	return &chooser->source;
}
