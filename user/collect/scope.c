#include "collect/scope.h"

#include <pwd.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "system/cgroup.h"
#include "system/rights.h"

/* No record tells of a change of user or cgroup, so /proc is asked this often. */
#define LOOK_INTERVAL (100 * MILLISECOND)

struct chooser {
	struct source source;
	const struct plan *plan;
	struct reducer *reducer;
	uid_t user;
	struct cgroup cgroup;
};

bool scope_is_narrowed(const struct plan *plan)
{
	return plan->tids.count || plan->user || plan->cgroup;
}

static void choose_by_id(void *context, uint32_t pid, uint32_t tid, bool *chosen)
{
	const struct chooser *chooser = context;

	*chosen = false;
	for_each(given, &chooser->plan->tids)
		*chosen |= *given == tid;
}

static void choose_by_owner(void *context, uint32_t pid, uint32_t tid, bool *chosen)
{
	AS_ROOT;
	const struct chooser *chooser = context;
	g_autofree char *task = g_strdup_printf("/proc/%u/task/%u", pid, tid);
	struct stat status;

	/* The directory is the effective user's, until the thread has gone. */
	if (chooser->plan->user && stat(task, &status))
		return;
	if (chooser->plan->user && status.st_uid != chooser->user)
		*chosen = false;
	else if (chooser->plan->cgroup)
		cgroup_holds(&chooser->cgroup, task, chosen);
	else
		*chosen = true;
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

static void scope_close(struct source *source)
{
	struct chooser *chooser = (void *)source;

	reducer_choose_threads(chooser->reducer, NULL, NULL);
	cgroup_free(&chooser->cgroup);
	g_free(chooser);
}

struct source *scope_open(struct collection *collection, GError **error)
{
	static const struct source_ops ops = { .close = scope_close };
	const struct plan *plan = collection->plan;

	if (!scope_is_narrowed(plan))
		return NULL;

	struct chooser *chooser = g_new(struct chooser, 1);

	*chooser = (struct chooser){ .source = { &ops, plan->tids.count ? 0 : LOOK_INTERVAL },
				     .plan = plan,
				     .reducer = collection->reducer };
	if ((plan->user && !find_user(plan->user, &chooser->user, error)) ||
	    (plan->cgroup && !cgroup_find(&chooser->cgroup, plan->cgroup, error))) {
		scope_close(&chooser->source);
		return NULL;
	}
	reducer_choose_threads(collection->reducer,
			       plan->tids.count ? choose_by_id : choose_by_owner, chooser);

	g_autofree char *subject = plan_subject(plan);

	note_add(collection->recording, "scope", "Sampling was limited to %c%s.",
		 g_ascii_tolower(*subject), subject + 1);
	return &chooser->source;
}
