#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/clock.h"
#include "collect/describe.h"
#include "collector/state.h"
#include "store/writer.h"
#include "system/file.h"
#include "system/progress.h"

/* Signals arrive as news in the loop, and every sampled file is held open. */
static bool take_over_process(struct collector *collector, GError **error)
{
	collector->signals = launch_take_over_process(&collector->inheritance);
	collector->collection.epoll = epoll_create1(EPOLL_CLOEXEC);
	if (collector->signals < 0 || collector->collection.epoll < 0)
		return fail_errno(error, "cannot set up the collector");
	collection_watch(&collector->collection, collector->signals);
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

static bool hold_command(struct collector *collector, GError **error)
{
	struct collection *collection = &collector->collection;
	struct plan plan = *collection->plan;

	if (!plan.command)
		return true;
	plan.command = collection->command ?: plan.command;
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
	if (!collection->system_wide)
		reducer_follow(collection->reducer, collection->child, true);
	return true;
}

static void set_sampling(struct collection *collection, bool on)
{
	struct collector *collector = (void *)collection;

	if (!collector->ending)
		collector_set_sampling(collector, on, NULL);
}

static bool begin(struct collector *collector, GError **error)
{
	const struct collector_hooks *hooks = collector->hooks;
	struct collection *collection = &collector->collection;
	const struct plan *plan = collection->plan;

	collection->set_sampling = set_sampling;
	if (!take_over_process(collector, error) || !listen_for_control(collector, error) ||
	    !targets_choose(collection, &collector->targets, error) ||
	    !create_recording(collector, error) ||
	    !sources_open(&collector->sources, collection, true, error) ||
	    !hold_command(collector, error) ||
	    !sources_open(&collector->sources, collection, false, error) ||
	    !output_displace(&collector->output, error))
		return false;

	collector->origin = clock_now();
	reducer_begin_at(collection->reducer, collector->origin, clock_read(CLOCK_REALTIME));
	fact_set_number(collection->recording, "origin", collector->origin);
	if (!writer_flush(collection->recording, error) ||
	    !sources_enable(&collector->sources, !plan->paused && !plan->delay, error))
		return false;
	/* Starting up is not a pause. */
	collector->sources.enabled_at = collector->origin;
	collector->command_began = clock_now();
	if (plan->command)
		collector->interrupted =
			launch_take_signals(&collector->launch, collector->signals);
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

	collector->ending = true;
	sources_enable(&collector->sources, false, NULL);

	uint64_t duration = clock_now() - collector->origin,
		 sampled = collector->sources.sampling_time;

	fact_set_number(recording, "duration", duration);
	fact_set_number(recording, "paused", duration - MIN(duration, sampled));
	sources_finish(&collector->sources, &collector->collection);
	sources_close(&collector->sources);
}

bool collector_rescue(struct collector *collector, GError **error)
{
	const struct collector_hooks *hooks = collector->hooks;
	struct recording *recording = collector->collection.recording;
	g_autofree char *before = g_strdup(recording->path);

	if (hooks->disposable)
		return true;
	if (!output_rescue(recording, error))
		return false;
	collector->interruption.path = g_intern_string(recording->path);
	if (hooks->moved && strcmp(before, recording->path))
		hooks->moved(hooks->context, recording);
	return true;
}

static bool finish(struct collector *collector, GError **error)
{
	const struct collector_hooks *hooks = collector->hooks;
	struct recording *recording = collector->collection.recording;
	g_autofree int *files = reducer_module_files(collector->collection.reducer);

	if (!writer_flush(recording, error) || !collector_rescue(collector, error))
		return false;
	collector->interruption.saved = true;
	recording->complete = hooks->name(hooks->context, recording, files, error) &&
			      collector_rescue(collector, error) && writer_finish(recording, error);
	progress_end();
	return recording->complete;
}

static void wait_for_command(struct collector *collector)
{
	for (collector_take_signals(collector); collector->launch.pid;
	     collector_take_signals(collector))
		poll(&(struct pollfd){ collector->signals, POLLIN }, 1, -1);
}

static void stop_listening(struct collector *collector)
{
	listener_close(&collector->listeners[0]);
	listener_close(&collector->listeners[1]);
}

/* Stacks and calls fill a ring in a fraction of a second, so root's collector goes first. */
static bool keep_up(struct collector *collector, GError **error)
{
	const struct plan *plan = collector->collection.plan;
	int usual = getpriority(PRIO_PROCESS, 0);

	if (plan->stacks || plan->counted_functions)
		setpriority(PRIO_PROCESS, 0, PRIO_MIN);

	bool written = collector_loop(collector, error);

	setpriority(PRIO_PROCESS, 0, usual);
	return written;
}

static bool collect(struct collector *collector, GError **error)
{
	GError *problem = NULL;
	bool written = keep_up(collector, &problem);

	/* Progress belongs on the terminal that asked. */
	if (collector->collection.plan->in_background && collector->stop.terminal >= 0)
		dup2(collector->stop.terminal, STDERR_FILENO);
	if (!collector->hooks->disposable)
		collector_allow_interruption(collector);
	end_sampling(collector);
	written = written && finish(collector, &problem);
	if (!collector->hooks->disposable)
		collector_end_interruption(collector);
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
	wait_for_command(collector);
	/* A command that outlived the sampling may have cleaned up since. */
	if (collector->collection.plan->command)
		collector_rescue(collector, problem ? NULL : &problem);
	if (problem)
		g_propagate_error(error, problem);
	return !problem;
}

static void hand_back(struct collector *collector)
{
	struct collection *collection = &collector->collection;

	sources_close(&collector->sources);
	launch_reap(&collector->launch, true);
	stop_listening(collector);
	collector_take_signals(collector);
	file_close(&collector->signals);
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
		.listeners = { NO_LISTENER, NO_LISTENER },
		.stop = { .connection = -1, .terminal = -1 },
	};
	bool done = begin(&collector, error) && collect(&collector, error);

	hand_back(&collector);
	*outcome = (struct outcome){
		.recording = done ? recording : NULL,
		.status = collector.launch.status,
		.command_time =
			plan->command ? collector.command_ended - collector.command_began : 0,
		.signal = collector.launch.signal,
		.interrupted = collector.interrupted,
	};
	if (!done)
		recording_free(recording);
	return done;
}
