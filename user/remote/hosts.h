/* --host: a command's work done on other machines, all at once. */
#pragma once

#include "collect/plan.h"
#include "resolve/resolve.h"

struct hosts {
	char **names; /* NULL if the work is for this machine */
	bool sudo;
	char **words; /* the command line for them, from the command's name on */
};

/*
 * Each of these runs the command line on every host, and returns the first exit status that is
 * not 0.
 */

/* For commands that only print. */
int hosts_pass_on(const struct hosts *hosts, GError **error);
int hosts_start(const struct hosts *hosts, const struct plan *plan, GError **error);

/* These also bring the recordings here, add what this machine knows, and append their paths. */
int hosts_record(const struct hosts *hosts, const struct plan *plan,
		 const struct search_paths *search, GPtrArray *paths, GError **error);
int hosts_stop(const struct hosts *hosts, const struct search_paths *search, GPtrArray *paths,
	       GError **error);
int hosts_fetch(const struct hosts *hosts, const struct search_paths *search, GPtrArray *paths,
		GError **error);
/* The recordings keep their names, in `directory`. One host only. */
int hosts_bench(const struct hosts *hosts, const char *directory, const struct search_paths *search,
		GPtrArray *paths, GError **error);

void hosts_free(struct hosts *hosts);
typedef struct hosts hosts_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(hosts_t, hosts_free)
