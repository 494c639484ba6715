#include "cli/hosts.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "cli/background.h"
#include "collector/output.h"
#include "remote/kit.h"
#include "remote/ssh.h"
#include "remote/target.h"
#include "store/writer.h"
#include "system/draft.h"
#include "system/file.h"

/* One host's part. */
struct job {
	struct target target;
	const struct work_item *work_item;
	char *run;
	char *path; /* of its recording here; NULL for the next rNNN.sep */
	struct draft arriving;
	ARRAY(struct output) files;
	GThread *thread;
	int status;
	GError *error;
};

struct work_item {
	void (*work)(struct job *job);
	char **words;
	const char *output, *directory;
	bool force, alone;
};

/* NULL for the next rNNN.sep. */
static char *local_path(const struct job *job, const char *name)
{
	const char *directory = job->work_item->directory;

	return directory ? g_build_filename(directory, name, NULL) : g_strdup(job->path);
}

static int open_fetched(void *context, const char *name, GError **error)
{
	struct job *job = context;
	g_autofree char *path = local_path(job, name);
	int fd = draft_open(&job->arriving, path ?: name);

	if (fd < 0)
		error_set_from_errno(error, "cannot create %s", path ?: "a file here");
	return fd;
}

/* Only a whole copy gets a name. */
static bool finish_fetched(void *context, const char *name, int fd, GError **error)
{
	struct job *job = context;
	g_autofree char *path = local_path(job, name);
	struct output file;
	AUTO_CLOSE int reserved = output_create(&file, path, job->work_item->force, error);
	bool named = reserved >= 0 &&
		     (draft_publish(&job->arriving, fd, file.draft ?: file.path, true) ||
		      fail_errno(error, "cannot write %s", file.path));

	array_push(&job->files, file);
	draft_free(&job->arriving);
	return named;
}

/* Its bytes are on the disk already, and its name must be before the only other copy goes. */
static bool sync_name(const char *path, GError **error)
{
	g_autofree char *parent = g_path_get_dirname(path);
	AUTO_CLOSE int directory = open(parent, O_RDONLY | O_CLOEXEC);

	return directory < 0 || !fsync(directory) || errno == EINVAL ||
	       fail_errno(error, "cannot write %s", path);
}

static bool keep_fetched(void *context, GError **error)
{
	struct job *job = context;

	for_each(file, &job->files)
		if (!output_keep(file, error) || !sync_name(file->path, error))
			return false;
	return true;
}

static void fetch(struct job *job)
{
	const struct receiver receiver = {
		.open = open_fetched, .finish = finish_fetched, .keep = keep_fetched, .context = job
	};

	if (!job->error)
		target_fetch(&job->target, job->run, &receiver, &job->error);
	draft_free(&job->arriving);
}

static void pass_on(struct job *job)
{
	job->status = target_run(&job->target, job->work_item->words, &job->error);
}

static void run_and_fetch(struct job *job)
{
	job->run = target_new_run();
	job->status =
		target_run_guarded(&job->target, job->work_item->words, job->run,
				   job->work_item->alone ? STREAM_OURS : STREAM_NONE, &job->error);
	fetch(job);
}

static void start(struct job *job)
{
	/* No file name is empty or holds a slash alone, so "/" can stand for "the next number". */
	g_autofree char *path =
		job->path ? g_canonicalize_filename(job->path, NULL) : g_strdup("/");

	job->status = target_start(&job->target, job->work_item->words, &job->error);
	if (!job->status && job->path && job->work_item->force)
		unlink(path);
	if (!job->status)
		background_remember(job->target.host, path);
}

static void stop_and_fetch(struct job *job)
{
	g_autofree char *remembered = background_take(job->target.host);

	/* The name must outlast a `stop` that fails or is interrupted. */
	if (remembered)
		background_remember(job->target.host, remembered);
	job->run = g_strdup(target_background_run(&job->target));
	if (remembered && strcmp(remembered, "/") && !g_file_test(remembered, G_FILE_TEST_EXISTS))
		job->path = g_strdup(remembered);
	job->status = target_stop(&job->target, job->work_item->words, &job->error);
	if (job->status == SSH_LOST && !job->error)
		g_set_error(&job->error, SEP_ERROR, ERROR_FAILED,
			    "the connection to %s was lost; repeat the `sepctl stop`",
			    job->target.host);
	fetch(job);
	if (!job->error && job->files.count)
		g_free(background_take(job->target.host));
}

static void *do_job(void *data)
{
	struct job *job = data;

	/* Fetching takes only a shell. */
	if (job->work_item->work == fetch || kit_install(job->target.host, &job->error))
		job->work_item->work(job);
	return NULL;
}

/* The target named what it could; this machine may have debug information and sources. */
static bool add_local_names(const char *path, const struct search_paths *search, GError **error)
{
	g_autoptr(recording_t) recording = recording_open(path, error);
	struct resolve_options options = { RESOLVE_ALL, *search };

	return recording &&
	       (!recording->complete ||
		(writer_rewrite(recording, NULL, NULL, error) &&
		 resolve_recording(recording, &options, error) && writer_finish(recording, error)));
}

/* One host's failure does not cost the others' recordings. */
static int conclude(struct job *job, const struct search_paths *search, GPtrArray *paths)
{
	g_thread_join(g_steal_pointer(&job->thread));
	for_each(file, &job->files) {
		g_autoptr(GError) problem = NULL;

		if (!job->error && !add_local_names(file->path, search, &problem))
			say("%s has only the names that %s gave it: %s", file->path,
			    job->target.host, problem->message);
		if (!job->error)
			g_ptr_array_add(paths, g_strdup(file->path));
		output_free(file);
	}
	array_free(&job->files);
	g_free(job->run);
	if (!job->error)
		return job->status;
	say("%s", job->error->message);
	g_error_free(job->error);
	return ERROR_FAILED;
}

static bool choose_path(struct job *job, GError **error)
{
	const struct work_item *work_item = job->work_item;
	const char *user_end = strrchr(job->target.host, '@');

	if (!work_item->output)
		return true;
	if (!work_item->alone && !strstr(work_item->output, "%h"))
		return fail_usage(
			error,
			"with several hosts, -o needs %%h, which stands for each one's name");
	job->path =
		output_expand(work_item->output, user_end ? user_end + 1 : job->target.host, error);

	/* Find out now, not after the run, whether it can be written. */
	struct output trial = { 0 };
	int fd = job->path ? output_create(&trial, job->path, work_item->force, error) : -1;

	output_free(&trial);
	return fd >= 0 && !close(fd);
}

/* Two users of one host have the same %h, and the second recording would replace the first. */
static bool check_own_path(const struct job *jobs, const struct job *job, GError **error)
{
	for (; job->path && jobs < job; jobs++)
		if (!strcmp(jobs->path, job->path))
			return fail_usage(error, "%s and %s would both write %s; leave out -o",
					  jobs->target.host, job->target.host, job->path);
	return true;
}

static int run_everywhere(const struct hosts *hosts, struct work_item work_item,
			  const struct search_paths *search, GPtrArray *paths, GError **error)
{
	unsigned count = g_strv_length(hosts->names);
	g_autofree struct job *jobs = g_new0(struct job, count);
	bool ready = true;
	int status = 0;

	work_item.alone = count == 1;
	for (unsigned i = 0; ready && i < count; i++) {
		jobs[i] = (struct job){ { hosts->names[i], hosts->sudo }, &work_item };
		ready = choose_path(&jobs[i], error) && check_own_path(jobs, &jobs[i], error);
	}
	if (work_item.work == run_and_fetch)
		target_catch_interrupts();
	for (unsigned i = 0; ready && i < count; i++) {
		/* What hosts print is kept apart by taking them in turn. */
		bool in_turn = work_item.work == pass_on && count > 1;

		if (in_turn)
			say("%s:", jobs[i].target.host);
		jobs[i].thread = g_thread_new("host", do_job, &jobs[i]);
		if (in_turn)
			status = conclude(&jobs[i], search, paths) ?: status;
	}
	for (unsigned i = 0; i < count; i++) {
		int own = jobs[i].thread ? conclude(&jobs[i], search, paths) : 0;

		status = status ?: own;
		g_free(jobs[i].path);
	}
	g_strfreev(work_item.words);
	return status;
}

int hosts_pass_on(const struct hosts *hosts, unsigned arguments, GError **error)
{
	return run_everywhere(hosts,
			      (struct work_item){ pass_on, hosts_words(hosts, arguments, NULL) },
			      NULL, NULL, error);
}

int hosts_start(const struct hosts *hosts, const struct plan *plan, GError **error)
{
	struct work_item work_item = { start, hosts_words(hosts, 0, NULL), plan->output,
				       .force = plan->force };

	return run_everywhere(hosts, work_item, NULL, NULL, error);
}

int hosts_record(const struct hosts *hosts, unsigned arguments, const struct plan *plan,
		 const struct search_paths *search, GPtrArray *paths, GError **error)
{
	struct work_item work_item = { run_and_fetch, hosts_words(hosts, arguments, "--quiet"),
				       plan->output, .force = plan->force };

	return run_everywhere(hosts, work_item, search, paths, error);
}

int hosts_stop(const struct hosts *hosts, const struct search_paths *search, GPtrArray *paths,
	       GError **error)
{
	return run_everywhere(hosts,
			      (struct work_item){ stop_and_fetch, hosts_words(hosts, 0, NULL) },
			      search, paths, error);
}

int hosts_fetch(const struct hosts *hosts, const struct search_paths *search, GPtrArray *paths,
		GError **error)
{
	return run_everywhere(hosts, (struct work_item){ fetch }, search, paths, error);
}

int hosts_bench(const struct hosts *hosts, const char *directory, const struct search_paths *search,
		GPtrArray *paths, GError **error)
{
	if (hosts->names[1])
		return fail_usage(error, "a bench runs on one host; give --host once");
	return run_everywhere(hosts,
			      (struct work_item){ run_and_fetch,
						  hosts_words(hosts, 0, "--no-verdict"),
						  .directory = directory },
			      search, paths, error);
}
