#include "remote/hosts.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "collector/control.h"
#include "collector/output.h"
#include "remote/ssh.h"
#include "remote/target.h"
#include "store/writer.h"
#include "system/draft.h"
#include "system/file.h"

/* Recordings that are being moved from a target to this machine. */
struct fetch {
	const char *directory; /* in which the recordings keep their names; or NULL */
	char *path; /* otherwise, of the recording; NULL for the next rNNN.sep */
	bool force;
	ARRAY(struct output) files; /* the result, also after a failure; the caller frees it */
};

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

/*
 * Moves a run's recordings here; or, for NULL, those of every run that was not fetched. A run that
 * is still going on is left alone. The target's copies are deleted only once all are safe here.
 */
static bool fetch_run(struct fetch *fetch, const struct target *target, const char *run,
		      GError **error)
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

/* One host's part. */
struct remote {
	struct target target;
	const struct task *task;
	char *run;
	struct fetch fetch;
	GThread *thread;
	int status;
	GError *error;
};

/* What every host is to do. */
struct task {
	void (*work)(struct remote *remote);
	const char *extra; /* an option to add to the command line, or NULL */
	char **words; /* that line */
	const char *output, *directory;
	bool force, alone;
};

static void fetch(struct remote *remote)
{
	if (!remote->error)
		fetch_run(&remote->fetch, &remote->target, remote->run, &remote->error);
}

static void pass_on(struct remote *remote)
{
	remote->status = target_run(&remote->target, remote->task->words, &remote->error);
}

static void run_and_fetch(struct remote *remote)
{
	remote->run = g_uuid_string_random();
	remote->status =
		target_run_guarded(&remote->target, remote->task->words, remote->run,
				   remote->task->alone ? STREAM_OURS : STREAM_NONE, &remote->error);
	fetch(remote);
}

static void start(struct remote *remote)
{
	/* No file name is empty or holds a slash alone, so "/" can stand for "the next number". */
	g_autofree char *path = remote->fetch.path
					? g_canonicalize_filename(remote->fetch.path, NULL)
					: g_strdup("/");

	remote->status = target_start(&remote->target, remote->task->words, &remote->error);
	if (!remote->status && remote->fetch.path && remote->task->force)
		unlink(path);
	if (!remote->status)
		background_remember(remote->target.host, path);
}

static void stop_and_fetch(struct remote *remote)
{
	g_autofree char *remembered = background_take(remote->target.host);

	/* The name must outlast a `stop` that fails or is interrupted. */
	if (remembered)
		background_remember(remote->target.host, remembered);
	remote->run = g_strdup(target_background_run(&remote->target));
	if (remembered && strcmp(remembered, "/") && !g_file_test(remembered, G_FILE_TEST_EXISTS))
		remote->fetch.path = g_strdup(remembered);
	remote->status = target_stop(&remote->target, remote->task->words, &remote->error);
	if (remote->status == SSH_LOST && !remote->error)
		g_set_error(&remote->error, SEP_ERROR, ERROR_FAILED,
			    "the connection to %s was lost; repeat the `sepctl stop`",
			    remote->target.host);
	fetch(remote);
	if (!remote->error && remote->fetch.files.count)
		g_free(background_take(remote->target.host));
}

static void *work_on_host(void *data)
{
	struct remote *remote = data;

	/* Fetching takes only a shell. */
	if (remote->task->work == fetch || kit_install(remote->target.host, &remote->error))
		remote->task->work(remote);
	return NULL;
}

/* The target named what it could; this machine may have debug information and sources. */
static bool add_local_names(const char *path, const struct search_paths *search, GError **error)
{
	g_autoptr(recording_t) recording = recording_open(path, error);
	struct resolve_options options = { .parts = RESOLVE_ALL, .search = *search };

	return recording &&
	       (recording->info.incomplete ||
		(writer_rewrite(recording, NULL, NULL, error) &&
		 resolve_recording(recording, &options, error) && writer_finish(recording, error)));
}

/* One host's failure does not cost the others' recordings. */
static int conclude(struct remote *remote, const struct search_paths *search, GPtrArray *paths)
{
	g_thread_join(g_steal_pointer(&remote->thread));
	for_each(file, &remote->fetch.files) {
		g_autoptr(GError) problem = NULL;

		if (!remote->error && !add_local_names(file->path, search, &problem))
			say("%s has only the names that %s gave it: %s", file->path,
			    remote->target.host, problem->message);
		if (!remote->error)
			g_ptr_array_add(paths, g_strdup(file->path));
		output_free(file);
	}
	array_free(&remote->fetch.files);
	g_free(remote->run);
	if (!remote->error)
		return remote->status;
	say("%s", remote->error->message);
	g_error_free(remote->error);
	return ERROR_FAILED;
}

static bool choose_path(struct remote *remote, GError **error)
{
	const struct task *task = remote->task;
	const char *user_end = strrchr(remote->target.host, '@');

	if (!task->output)
		return true;
	if (!task->alone && !strstr(task->output, "%h"))
		return fail_usage(
			error,
			"with several hosts, -o needs %%h, which stands for each one's name");
	remote->fetch.path =
		output_expand(task->output, user_end ? user_end + 1 : remote->target.host, error);

	/* Find out now, not after the run, whether it can be written. */
	struct output trial = { 0 };
	int fd = remote->fetch.path ? output_create(&trial, remote->fetch.path, task->force, error)
				    : -1;

	output_free(&trial);
	return fd >= 0 && !close(fd);
}

/* Two users of one host have the same %h, and the second recording would replace the first. */
static bool check_own_path(const struct remote *remotes, const struct remote *remote,
			   GError **error)
{
	for (; remote->fetch.path && remotes < remote; remotes++)
		if (!strcmp(remotes->fetch.path, remote->fetch.path))
			return fail_usage(error, "%s and %s would both write %s; leave out -o",
					  remotes->target.host, remote->target.host,
					  remote->fetch.path);
	return true;
}

static int run_everywhere(const struct hosts *hosts, struct task task,
			  const struct search_paths *search, GPtrArray *paths, GError **error)
{
	unsigned count = g_strv_length(hosts->names);
	g_autofree struct remote *remotes = g_new0(struct remote, count);
	g_autoptr(GStrvBuilder) words = g_strv_builder_new();
	bool ready = true;
	int status = 0;

	g_strv_builder_add_many(words, hosts->words[0], task.extra, NULL);
	g_strv_builder_addv(words, (const char **)hosts->words + 1);
	task.words = g_strv_builder_end(words);
	task.alone = count == 1;
	for (unsigned i = 0; ready && i < count; i++) {
		remotes[i] =
			(struct remote){ .target = { .host = hosts->names[i], .sudo = hosts->sudo },
					 .task = &task,
					 .fetch = { .directory = task.directory,
						    .force = task.force } };
		ready = choose_path(&remotes[i], error) &&
			check_own_path(remotes, &remotes[i], error);
	}
	if (task.work == run_and_fetch)
		target_catch_interrupts();
	for (unsigned i = 0; ready && i < count; i++) {
		/* What hosts print is kept apart by taking them in turn. */
		bool in_turn = task.work == pass_on && count > 1;

		if (in_turn)
			say("%s:", remotes[i].target.host);
		remotes[i].thread = g_thread_new("host", work_on_host, &remotes[i]);
		if (in_turn)
			status = conclude(&remotes[i], search, paths) ?: status;
	}
	for (unsigned i = 0; i < count; i++) {
		int own = remotes[i].thread ? conclude(&remotes[i], search, paths) : 0;

		status = status ?: own;
		g_free(remotes[i].fetch.path);
	}
	g_strfreev(task.words);
	return status;
}

int hosts_pass_on(const struct hosts *hosts, GError **error)
{
	return run_everywhere(hosts, (struct task){ .work = pass_on }, NULL, NULL, error);
}

int hosts_start(const struct hosts *hosts, const struct plan *plan, GError **error)
{
	struct task task = { .work = start, .output = plan->output, .force = plan->force };

	return run_everywhere(hosts, task, NULL, NULL, error);
}

int hosts_record(const struct hosts *hosts, const struct plan *plan,
		 const struct search_paths *search, GPtrArray *paths, GError **error)
{
	struct task task = { .work = run_and_fetch,
			     .extra = "--quiet",
			     .output = plan->output,
			     .force = plan->force };

	return run_everywhere(hosts, task, search, paths, error);
}

int hosts_stop(const struct hosts *hosts, const struct search_paths *search, GPtrArray *paths,
	       GError **error)
{
	return run_everywhere(hosts, (struct task){ .work = stop_and_fetch }, search, paths, error);
}

int hosts_fetch(const struct hosts *hosts, const struct search_paths *search, GPtrArray *paths,
		GError **error)
{
	return run_everywhere(hosts, (struct task){ .work = fetch }, search, paths, error);
}

int hosts_bench(const struct hosts *hosts, const char *directory, const struct search_paths *search,
		GPtrArray *paths, GError **error)
{
	if (hosts->names[1])
		return fail_usage(error, "a bench runs on one host; give --host once");
	return run_everywhere(hosts,
			      (struct task){ .work = run_and_fetch,
					     .extra = "--no-verdict",
					     .directory = directory },
			      search, paths, error);
}

void hosts_free(struct hosts *hosts)
{
	g_strfreev(hosts->names);
	g_strfreev(hosts->words);
}
