#include "collector/quiet.h"

#include "machine/noise.h"

struct quiet {
	struct source source;
	struct loan *loan;
};

static void close_quiet(struct source *source)
{
	settings_return(((struct quiet *)source)->loan);
	g_free(source);
}

struct source *quiet_open(struct collection *collection, GError **error)
{
	static const struct source_ops ops = { .close = close_quiet };
	struct quiet quiet = { { &ops } };

	if (!collection->plan->quiet_machine || !noise_quieten(&quiet.loan, error))
		return NULL;
	return g_memdup2(&quiet, sizeof(quiet));
}
