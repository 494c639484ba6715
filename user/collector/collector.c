#include "collector/collector.h"

#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "collect/harness/watch.h"
#include "collect/launch.h"
#include "collect/targets.h"
#include "collector/control.h"
#include "collector/output.h"
#include "collector/placement.h"
#include "collector/signals.h"
#include "collector/sources.h"
#include "machine/noise.h"
#include "store/writer.h"
#include "system/file.h"
#include "system/progress.h"
#include "system/rights.h"

struct collector {
	struct collection collection;
	const struct collector_hooks *hooks;
	struct sources sources;
	struct launch launch;
	struct inheritance inheritance;
	struct output output;
	int streams[3]; /* the command's */
	struct work_watch *work; /* NULL unless its output is read */
	struct saved_settings *quiet; /* for --quiet-machine */
	target_watches targets;
	struct signals signals;
	struct placement placement;
	struct listener listeners[2]; /* for its descendants, and for other terminals */
	uint64_t origin, command_began;
	uint64_t full_at; /* the size at which the recording ends or rolls; 0 for none */
	bool delayed; /* --delay has yet to switch sampling on */
	struct control_request stop; /* answered once the recording is finished */
};

/* A storm of new processes wakes the collector no more often than this. */
#define SHORTEST_SLEEP (2 * MILLISECOND)

/* Pauses or resumes, which overrules a --delay that is still running. */
static bool switch_sampling(struct collector *collector, bool on, GError **error)
{
	collector->delayed = false;
	return sources_enable(&collector->sources, on, error);
}

static char *describe(struct collector *collector)
{
	struct collection *collection = &collector->collection;

	sources_drain(&collector->sources);
	return g_strdup_printf("%s: %s samples in %.1f s, source %s, collector pid %d, writing %s",
			       collector->sources.enabled ? "running" : "paused",
			       text_count(reducer_kept(collection->reducer)).text,
			       (double)(clock_now() - collector->origin) / SECOND,
			       run_source_name(&collection->recording->info), getpid(),
			       collection->recording->path);
}

static void serve(struct collector *collector, struct control_request *request)
{
	g_autoptr(GError) error = NULL;
	g_autofree char *status = NULL;
	struct record mark = { .time = clock_now(), .type = RECORD_MARK, .name = request->text };

	switch (request->verb) {
	case CONTROL_STOP:
		collector->stop = *request;
		return;
	case CONTROL_STATUS:
		status = describe(collector);
		break;
	case CONTROL_MARK:
		reducer_add(collector->collection.reducer, &mark);
		/* Allocations have no times, so those before the mark are read before the reply. */
		if (collector->collection.plan->heap)
			sources_drain(&collector->sources);
		break;
	case CONTROL_PAUSE:
	case CONTROL_RESUME:
		switch_sampling(collector, request->verb == CONTROL_RESUME, &error);
		break;
	}
	control_reply(request, status ?: "", error);
}

static void serve_requests(struct collector *collector)
{
	struct control_request request;

	/* The command runs as the invoking user, and may pause its own recording. */
	for (int i = 0; i < 2; i++)
		while (collector->stop.connection < 0 &&
		       control_accept(&collector->listeners[i], i == 0 ? rights_user() : 0,
				      &request))
			serve(collector, &request);
}

static bool is_over(const struct collector *collector)
{
	if (collector->stop.connection >= 0)
		return true;
	if (collector->collection.plan->command)
		return !collector->launch.pid;
	return collector->signals.interrupted ||
	       targets_have_ended(collector->collection.plan, &collector->targets);
}

static void wait_for_news(struct collector *collector, uint64_t until)
{
	struct epoll_event ready[64];
	uint64_t began = clock_now();
	int timeout = until > began ? (until - began + MILLISECOND - 1) / MILLISECOND : 0;
	int count = epoll_wait(collector->collection.epoll, ready, G_N_ELEMENTS(ready), timeout);
	bool only_records = count > 0;
	/* Without root the rings are small, and a few samples with stacks fill one. */
	bool can_wait = collector->collection.rights.per_cpu;

	for (int i = 0; i < count; i++) {
		int fd = ready[i].data.fd;

		can_wait &= !!(ready[i].data.u64 & WATCH_CAN_WAIT);
		if (fd == collector->signals.fd)
			signals_take(&collector->signals);
		else if (fd == collector->listeners[0].fd || fd == collector->listeners[1].fd)
			serve_requests(collector);
		else
			continue;
		only_records = false;
	}

	uint64_t slept = clock_now() - began;

	if (only_records && slept < SHORTEST_SLEEP &&
	    (can_wait || !collector->collection.plan->stacks))
		g_usleep((SHORTEST_SLEEP - slept) / MICROSECOND);
}

/* Gives the recording a file again if it has lost its own, and says so. */
static bool rescue(struct collector *collector, GError **error)
{
	const struct collector_hooks *hooks = collector->hooks;
	struct recording *recording = collector->collection.recording;
	g_autofree char *before = g_strdup(recording->path);

	if (hooks->disposable)
		return true;
	if (!output_rescue(recording, error))
		return false;
	collector->signals.path = g_intern_string(recording->path);
	if (hooks->moved && strcmp(before, recording->path))
		hooks->moved(hooks->context, recording);
	return true;
}

static bool is_full(const struct collector *collector)
{
	return collector->full_at &&
	       writer_size(collector->collection.recording) >= collector->full_at;
}

/* False if the recording has reached its size and must end, or on an error. */
static bool make_room(struct collector *collector, GError **error)
{
	struct collection *collection = &collector->collection;
	uint64_t most = collection->plan->max_size;

	if (!is_full(collector))
		return true;
	if (!collection->plan->rolling) {
		note_add(collection->recording, "size",
			 "Sampling ended early, when the recording reached --max-size.");
		return false;
	}
	/* A roll replaces whatever is at the recording's path. */
	if (!rescue(collector, error) || !sources_roll(&collector->sources, most / 2, error))
		return false;
	/* Where the latest samples alone need that much, another roll would gain nothing. */
	collector->full_at = MAX(most, writer_size(collection->recording) + most / 4);
	return true;
}

/* Samples until the collection ends. Fails only if the recording cannot be written. */
static bool run_loop(struct collector *collector, GError **error)
{
	struct collection *collection = &collector->collection;
	uint64_t duration = collection->plan->duration;
	uint64_t begin = collector->origin + collection->plan->delay;
	uint64_t end = duration ? begin + duration : UINT64_MAX;
	uint64_t now = clock_now(), next_write = now + WRITE_INTERVAL, next_drain = 0;

	collector->delayed = collection->plan->delay && !collection->plan->paused;
	collector->full_at = collection->plan->max_size;
	while (!is_over(collector) && now < end) {
		if (next_drain <= now)
			next_drain = now +
				     MIN(sources_interval(&collector->sources), 2 * WRITE_INTERVAL);
		wait_for_news(collector,
			      MIN(MIN(next_write, next_drain), collector->delayed ? begin : end));
		now = clock_now();
		if (is_over(collector) || now >= end)
			break;
		if (collector->delayed && now >= begin && !switch_sampling(collector, true, error))
			return false;
		sources_drain(&collector->sources);
		placement_review(&collector->placement, collection->reducer, now);
		if (now < next_write && !is_full(collector))
			continue;
		if (collector->work)
			work_watch_save(collector->work, collection->recording, false);
		if (!writer_flush(collection->recording, error))
			return false;
		if (!make_room(collector, error))
			return !*error;
		sources_save(&collector->sources);
		next_write = now + WRITE_INTERVAL;
		if (sources_interval(&collector->sources) >= WRITE_INTERVAL)
			next_drain = 0;
	}
	return true;
}

/* Signals arrive as news in the loop, and every sampled file is held open. */
static bool take_over_process(struct collector *collector, GError **error)
{
	collector->signals.fd = launch_take_over_process(&collector->inheritance);
	collector->collection.epoll = epoll_create1(EPOLL_CLOEXEC);
	if (collector->signals.fd < 0 || collector->collection.epoll < 0)
		return fail_errno(error, "cannot set up the collector");
	collection_watch(&collector->collection, collector->signals.fd);
	return true;
}

static bool listen_for_control(struct collector *collector, GError **error)
{
	struct collection *collection = &collector->collection;

	if (!collection->plan->in_background)
		control_listen_in_foreground(&collector->listeners[0], &collector->listeners[1],
					     collection->environment);
	else if (!control_listen_in_background(&collector->listeners[1], error))
		return false;
	collection_watch(collection, collector->listeners[0].fd);
	collection_watch(collection, collector->listeners[1].fd);
	return true;
}

/* --force is for an earlier recording, and a slip must not cost the program itself. */
static bool spares_command(const struct plan *plan, const char *path, GError **error)
{
	g_autofree char *program = path && plan->force && plan->command
					   ? launch_find_program(plan, plan->command[0])
					   : NULL;
	g_autofree char *run = program ? realpath(program, NULL) : NULL;
	g_autofree char *written = run ? realpath(path, NULL) : NULL;

	return !written || strcmp(run, written) ||
	       fail_usage(error, "%s is the program to be run; give -o another name", path);
}

static bool create_recording(struct collector *collector, GError **error)
{
	struct collection *collection = &collector->collection;
	const struct plan *plan = collection->plan;
	g_autofree char *name =
		plan->output ? output_expand(plan->output, g_get_host_name(), error) : NULL;
	int fd = (name || !plan->output) && spares_command(plan, name, error)
			 ? output_create(&collector->output, name, plan->force, error)
			 : -1;

	if (fd < 0)
		return false;

	g_autofree char *path = plan->in_background
					? g_canonicalize_filename(collector->output.path, NULL)
					: g_strdup(collector->output.path);

	writer_begin(collection->recording, fd, path);
	machine_describe(collection->recording, plan);
	return true;
}

static bool choose_streams(struct collector *collector, GError **error)
{
	const struct plan *plan = collector->collection.plan;

	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		collector->streams[fd] = plan->command_streams ? plan->command_streams[fd] : fd;
	if (plan->command_output_to_stderr)
		collector->streams[STDOUT_FILENO] = collector->streams[STDERR_FILENO];
	if (!plan->command || !plan->reads_output)
		return true;
	collector->work = work_watch_open(&collector->collection, collector->streams, error);
	return collector->work;
}

static bool hold_command(struct collector *collector, GError **error)
{
	struct collection *collection = &collector->collection;
	struct plan plan = *collection->plan;

	if (!plan.command)
		return true;
	plan.command = collection->command ?: plan.command;
	plan.command_streams = collector->streams;
	plan.command_output_to_stderr = false;
	if (!launch_hold(&collector->launch, &plan, collection->environment,
			 &collector->inheritance, error))
		return false;
	if (collection->command && collection->command_suits &&
	    !collection->command_suits(collection, collector->launch.pid)) {
		launch_reap(&collector->launch, true);
		g_clear_pointer(&collection->command, g_strfreev);
		return hold_command(collector, error);
	}
	collection->child = collector->launch.pid;
	if (!collection->system_wide && !plan.command_is_load)
		reducer_follow(collection->reducer, collection->child, true);
	return true;
}

static void set_sampling(struct collection *collection, bool on)
{
	switch_sampling((struct collector *)collection, on, NULL);
}

static bool begin(struct collector *collector, GError **error)
{
	const struct collector_hooks *hooks = collector->hooks;
	struct collection *collection = &collector->collection;
	const struct plan *plan = collection->plan;

	collection->set_sampling = set_sampling;
	if (plan->keep_arguments)
		reducer_keep_arguments(collection->reducer);
	if (!take_over_process(collector, error) || !listen_for_control(collector, error) ||
	    !targets_choose(collection, &collector->targets, error) ||
	    !create_recording(collector, error) ||
	    (plan->quiet_machine && !noise_quieten(&collector->quiet, error)) ||
	    !sources_open(&collector->sources, true, error) || !choose_streams(collector, error) ||
	    !hold_command(collector, error) || !sources_open(&collector->sources, false, error) ||
	    !output_displace(&collector->output, error))
		return false;

	collector->origin = clock_now();
	reducer_begin_at(collection->reducer, collector->origin, clock_read(CLOCK_REALTIME));
	collection->recording->info.origin = collector->origin;
	if (!writer_flush(collection->recording, error) ||
	    !sources_enable(&collector->sources, !plan->paused && !plan->delay, error))
		return false;
	/* Starting up is not a pause. */
	collector->sources.enabled_at = collector->origin;
	collector->command_began = clock_now();
	if (plan->command)
		collector->signals.interrupted =
			launch_take_signals(&collector->launch, collector->signals.fd);
	if (plan->command && !launch_release(&collector->launch, plan, error))
		return false;
	if (!output_keep(&collector->output, error))
		return false;
	if (hooks->started)
		hooks->started(hooks->context, collection->recording);
	return true;
}

static void end_sampling(struct collector *collector)
{
	struct recording *recording = collector->collection.recording;

	collector->collection.set_sampling = NULL;
	sources_enable(&collector->sources, false, NULL);

	uint64_t duration = clock_now() - collector->origin,
		 sampled = collector->sources.sampling_time;

	recording->info.duration = duration;
	recording->info.paused = duration - MIN(duration, sampled);
	sources_finish(&collector->sources);
	recording->info.work.served = collector->collection.plan->command_is_load;
	if (collector->work)
		work_watch_save(collector->work, recording, true);
	sources_close(&collector->sources);
	g_clear_pointer(&collector->quiet, settings_restore);
}

static bool finish(struct collector *collector, GError **error)
{
	const struct collector_hooks *hooks = collector->hooks;
	struct recording *recording = collector->collection.recording;
	g_autofree int *files = reducer_module_files(collector->collection.reducer);

	if (!writer_flush(recording, error) || !rescue(collector, error))
		return false;
	collector->signals.saved = true;

	bool finished = hooks->name(hooks->context, recording, files, error) &&
			rescue(collector, error) && writer_finish(recording, error);

	progress_end();
	return finished;
}

static void stop_listening(struct collector *collector)
{
	listener_close(&collector->listeners[0]);
	listener_close(&collector->listeners[1]);
}

static bool collect(struct collector *collector, GError **error)
{
	GError *problem = NULL;

	placement_begin(&collector->placement);

	bool written = run_loop(collector, &problem);

	placement_end(&collector->placement);
	/* Progress belongs on the terminal that asked. */
	if (collector->collection.plan->in_background && collector->stop.terminal >= 0)
		dup2(collector->stop.terminal, STDERR_FILENO);
	if (!collector->hooks->disposable)
		signals_watch(&collector->signals, collector->collection.recording->path,
			      collector->collection.plan->in_background ? collector->stop.connection
									: -1);
	end_sampling(collector);
	written = written && finish(collector, &problem);
	if (!collector->hooks->disposable)
		signals_end_watch(&collector->signals);
	if (!written) {
		g_autofree char *cause = problem->message;

		problem->message = g_strconcat(
			cause,
			"\nThe recording ends there; `sepctl report` reads what was written.",
			NULL);
	}
	stop_listening(collector);

	g_autofree char *path =
		g_canonicalize_filename(collector->collection.recording->path, NULL);

	if (collector->stop.connection >= 0)
		control_reply(&collector->stop, path, problem);
	else if (collector->launch.pid)
		say("sampling has ended%s%s; waiting for the command", problem ? ": " : "",
		    problem ? "the recording cannot be written" : "");
	signals_wait_for_command(&collector->signals);
	/* A command that outlived the sampling may have cleaned up since. */
	if (collector->collection.plan->command)
		rescue(collector, problem ? NULL : &problem);
	if (problem)
		g_propagate_error(error, problem);
	return !problem;
}

static void hand_back(struct collector *collector)
{
	struct collection *collection = &collector->collection;

	sources_close(&collector->sources);
	g_clear_pointer(&collector->quiet, settings_restore);
	launch_reap(&collector->launch, true);
	g_clear_pointer(&collector->work, work_watch_close);
	stop_listening(collector);
	signals_take(&collector->signals);
	file_close(&collector->signals.fd);
	file_close(&collection->epoll);
	targets_free(&collector->targets);
	output_free(&collector->output);
	reducer_free(collection->reducer);
	array_free(&collection->processes);
	array_free(&collection->amended_plan.events);
	g_strfreev(collection->environment);
	g_strfreev(collection->command);
	launch_hand_back_process(&collector->inheritance);
}

bool collector_run(const struct plan *plan, const struct collector_hooks *hooks,
		   struct outcome *outcome, GError **error)
{
	struct recording *recording = recording_new();
	struct collector collector = {
		.collection = { .plan = plan,
				.recording = recording,
				.reducer = reducer_new(recording, clock_now(), true),
				.environment = launch_environment(plan) },
		.hooks = hooks,
		.signals.launch = &collector.launch,
		.sources.collection = &collector.collection,
		.listeners = { NO_LISTENER, NO_LISTENER },
		.stop = { .connection = -1, .terminal = -1 },
	};
	bool done = begin(&collector, error) && collect(&collector, error);

	hand_back(&collector);
	*outcome = (struct outcome){
		.recording = done ? recording : NULL,
		.status = collector.launch.status,
		.command_time = plan->command
					? collector.signals.command_ended - collector.command_began
					: 0,
		.signal = collector.launch.signal,
		.interrupted = collector.signals.interrupted,
	};
	if (!done)
		recording_free(recording);
	return done;
}
