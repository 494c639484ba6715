#include "remote/fetch.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "remote/ssh.h"
#include "system/draft.h"
#include "system/file.h"

static bool copy_file(FILE *from, int to, uint64_t size)
{
	char buffer[1 << 16];

	for (size_t part; size; size -= part) {
		part = fread(buffer, 1, MIN(size, sizeof(buffer)), from);
		if (!part || !file_write(to, buffer, part))
			return false;
	}
	return !fsync(to);
}

/* Only a whole copy gets a name. */
static bool receive_file(struct fetch *fetch, FILE *stream, const char *name, uint64_t size,
			 struct draft *draft, GError **error)
{
	g_autofree char *path = fetch->directory ? g_build_filename(fetch->directory, name, NULL)
						 : g_strdup(fetch->path);
	AUTO_CLOSE int fd = draft_open(draft, path ?: name);
	struct output file;

	if (fd < 0)
		return fail_errno(error, "cannot create %s", path ?: "a file here");
	errno = ECONNRESET;
	if (!copy_file(stream, fd, size))
		return fail_errno(error, "cannot copy the recording");

	AUTO_CLOSE int reserved = output_create(&file, path, fetch->force, error);

	array_push(&fetch->files, file);
	return reserved >= 0 && (draft_publish(draft, fd, file.draft ?: file.path, true) ||
				 fail_errno(error, "cannot write %s", file.path));
}

/* Each file follows "sep-file SIZE NAME", and "sep-end" is last. A login script may print too. */
static bool receive_files(struct fetch *fetch, FILE *stream, GError **error)
{
	char line[256];

	while (fgets(line, sizeof(line), stream)) {
		g_auto(GStrv) words = g_strsplit(g_strchomp(line), " ", -1);

		if (!strcmp(line, "sep-end"))
			return true;
		if (g_strv_length(words) != 3 || strcmp(words[0], "sep-file") ||
		    strchr(words[2], '/') || *words[2] == '.')
			continue;

		struct draft draft = { 0 };
		bool received = receive_file(fetch, stream, words[2],
					     g_ascii_strtoull(words[1], NULL, 10), &draft, error);

		draft_free(&draft);
		if (!received)
			return false;
	}
	return fail(error, "the connection failed or was lost");
}

/* Its bytes are on the disk already, and its name must be before the only other copy goes. */
static bool sync_name(const char *path, GError **error)
{
	g_autofree char *parent = g_path_get_dirname(path);
	AUTO_CLOSE int directory = open(parent, O_RDONLY | O_CLOEXEC);

	return directory < 0 || !fsync(directory) || errno == EINVAL ||
	       fail_errno(error, "cannot write %s", path);
}

bool fetch_run(struct fetch *fetch, const struct target *target, const char *run, GError **error)
{
	g_autofree char *script = g_strdup_printf(
		/* A collector locks its file. If there is no telling, the run counts as going on.
		 */
		"unlocked() { for file in \"$run/out\" \"$run\"/out/*.sep; do [ ! -f \"$file\" ] || "
		"{ flock -ns 0 && [ /proc/self/fd/0 -ef \"$file\" ]; } <\"$file\" || return; done; }; "
		"ended() { [ -s \"$run/status\" ] || { "
		"{ [ ! -s \"$run/pid\" ] || [ ! -d \"/proc/$(cat \"$run/pid\")\" ]; } && unlocked; }; }; "
		"set --; for run in " RUNS "/%s; do "
		/* One that has nothing yet may be about to begin. */
		"[ -s \"$run/pid\" ] || [ -s \"$run/status\" ] || [ -e \"$run/out\" ] || continue; "
		"ended || { echo 'sepctl: a run is still going on, and its recording stays there' >&2; continue; }; "
		"for file in \"$run/out\" \"$run\"/out/*.sep; do [ -f \"$file\" ] || continue; "
		/* One descriptor, since a rolling collector may put a smaller file in its place. */
		"{ size=$(wc -c </proc/self/fd/0); printf '\\nsep-file %%s %%s\\n' $size \"${file##*/}\"; "
		"head -c $size; } <\"$file\" || exit; "
		"done; set -- \"$@\" \"$run\"; done; "
		"printf '\\nsep-end\\n'; read -r answer && [ \"$answer\" = kept ] && rm -rf \"$@\"",
		run ?: "*-*");
	int line;
	GPid ssh = ssh_start_talking(target->host, script, &line, error);

	if (!ssh)
		return false;

	FILE *stream = fdopen(line, "r");
	bool received = receive_files(fetch, stream, error);

	for_each(file, &fetch->files)
		received = received && output_keep(file, error) && sync_name(file->path, error);
	if (received)
		send(line, "kept\n", strlen("kept\n"), MSG_NOSIGNAL);
	fclose(stream);
	if (ssh_wait(ssh) && received)
		say("the copies on %s could not be deleted, and would be fetched again",
		    target->host);
	if (!received)
		g_prefix_error(error,
			       "the recording is still on %s (`sepctl %s --host %s` tries again): ",
			       target->host,
			       g_strcmp0(run, target_background_run(target)) ? "fetch"
			       : target->sudo				     ? "stop --sudo"
									     : "stop",
			       target->host);
	return received;
}
