#include "collect/marks.h"

#include <errno.h>
#include <sep/marks.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/embed.h"
#include "base/file.h"
#include "base/rights.h"
#include "collect/control.h"

#define ITT_VARIABLE "INTEL_LIBITTNOTIFY64"

/* A talkative program must not keep the collector from its other work. */
enum { MOST_MESSAGES_A_DRAIN = 4096 };

extern const struct embedded embedded_itt_library;

struct marks {
	struct source source;
	int listeners[2]; /* for the command, and for programs that were started elsewhere */
	ARRAY(int) connections;
};

static void add_mark(struct collection *collection, const struct sep_marks_message *message,
		     const char *name)
{
	struct record record = { message->seconds * SECOND + message->nanoseconds,
				 .pid = message->pid, .tid = message->tid, .name = name };

	record.type = message->verb == SEP_MARKS_BEGIN ? RECORD_MARK_PUSH
		      : message->verb == SEP_MARKS_END ? RECORD_MARK_POP
						       : RECORD_MARK;
	if (record.type == RECORD_MARK)
		record.tid = 0;
	else if (record.type == RECORD_MARK_PUSH && !*name)
		record.name = "[unnamed]";
	/* A program in a time namespace has another clock. */
	record.time = MIN(record.time, clock_now());
	reducer_add(collection->reducer, &record);
}

/* False once the connection is finished with. */
static bool read_messages(struct collection *collection, int connection)
{
	const size_t fixed = offsetof(struct sep_marks_message, name);

	for (int i = 0; i < MOST_MESSAGES_A_DRAIN; i++) {
		struct sep_marks_message message;
		ssize_t size = recv(connection, &message, sizeof(message), MSG_DONTWAIT);

		if (size < (ssize_t)fixed)
			return size < 0 && errno == EAGAIN;
		if (message.verb == SEP_MARKS_PAUSE || message.verb == SEP_MARKS_RESUME) {
			collection->set_sampling(collection, message.verb == SEP_MARKS_RESUME);
			return false;
		}

		g_autofree char *name = g_strndup(message.name, size - fixed);

		add_mark(collection, &message, name);
	}
	return true;
}

static void marks_drain(struct source *source, struct collection *collection)
{
	struct marks *marks = (void *)source;
	uint32_t kept = 0;

	for (int i = 0, connection; i < 2; i++) {
		while ((connection = control_accept_trusted(marks->listeners[i], rights_user())) >=
		       0) {
			collection_watch(collection, connection);
			array_push(&marks->connections, connection);
		}
	}
	for_each(connection, &marks->connections) {
		if (read_messages(collection, *connection))
			marks->connections.items[kept++] = *connection;
		else
			close(*connection);
	}
	marks->connections.count = kept;
}

static void marks_close(struct source *source)
{
	struct marks *marks = (void *)source;

	for_each(connection, &marks->connections)
		close(*connection);
	array_free(&marks->connections);
	file_close(&marks->listeners[0]);
	file_close(&marks->listeners[1]);
	g_free(marks);
}

static const struct source_ops marks_ops = { .drain = marks_drain, .close = marks_close };

/* It lives in the user's cache, where programs that run under `start` can be pointed to it too. */
static bool offer_itt_collector(struct collection *collection, GError **error)
{
	const struct plan *plan = collection->plan;
	const struct embedded *library = &embedded_itt_library;
	g_autofree char *directory = rights_cache_directory("itt");
	g_autofree char *path = g_build_filename(directory, "libsep-itt.so", NULL);
	g_autofree char *present = NULL;
	size_t size = 0;

	/* Root must not load what the invoking user can change. */
	if (plan->as_root && rights_user() != geteuid())
		return !plan->itt ||
		       fail_usage(
			       error,
			       "--itt loads a library from your cache, which root must not; leave out --as-root");
	g_file_get_contents(path, &present, &size, NULL);
	if ((size != library->size || memcmp(present, library->bytes, size)) &&
	    !g_file_set_contents_full(path, library->bytes, library->size,
				      G_FILE_SET_CONTENTS_CONSISTENT |
					      G_FILE_SET_CONTENTS_ONLY_EXISTING,
				      0644, plan->itt ? error : NULL))
		return !plan->itt;
	if (plan->itt)
		collection->environment =
			g_environ_setenv(collection->environment, ITT_VARIABLE, path, TRUE);
	return true;
}

static int listen_as(struct collection *collection, const char *session)
{
	g_autofree char *name = g_strconcat(SEP_MARKS_SOCKET, session, NULL);
	int listener = control_listen_as(name);

	collection_watch(collection, listener);
	return listener;
}

struct source *marks_open(struct collection *collection, GError **error)
{
	const struct plan *plan = collection->plan;

	if (!offer_itt_collector(collection, error))
		return NULL;

	struct marks *marks = g_new(struct marks, 1);

	*marks = (struct marks){ { &marks_ops }, { -1, -1 } };
	if (plan->command)
		marks->listeners[0] = listen_as(
			collection, g_environ_getenv(collection->environment, "SEP_SESSION"));
	if (plan->system_wide || plan->pids.count)
		marks->listeners[1] = listen_as(collection, control_session());
	return &marks->source;
}
