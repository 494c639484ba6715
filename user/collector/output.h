/* The recording's file. Nothing is overwritten unless that was asked for, and sampling is on. */
#pragma once

#include "store/recording.h"

struct output {
	char *path;
	char *draft; /* where it is until output_keep, if `path` is to be replaced */
	char *aside; /* where output_displace put the earlier file */
	GThread *remover;
	bool kept;
};

/* Creates it, mode 0600; the next rNNN.sep if `path` is NULL. Returns a descriptor, or -1. */
int output_create(struct output *output, const char *path, bool force, GError **error);
/*
 * Gives the draft its path, and sets the earlier file aside. Replacing a file can wait seconds for
 * a busy disk, so this comes before sampling, and output_keep then has nothing to wait for.
 */
bool output_displace(struct output *output, GError **error);
/* Makes the file final, in the place of any earlier one. */
bool output_keep(struct output *output, GError **error);
/* Unless the file was kept, removes it and puts any earlier one back. */
void output_free(struct output *output);

/*
 * If a recording that is being written has been deleted or replaced, copies it to its own path,
 * beside that, or to the user's cache. Says where it is, if that is news.
 */
bool output_rescue(struct recording *recording, GError **error);

/* The highest-numbered rNNN.sep in this directory, or NULL. The caller frees it. */
char *output_newest(void);

/* The name with %h replaced by the host, %r by the MPI or Slurm rank, and %% by %. */
char *output_expand(const char *name, const char *host, GError **error);
