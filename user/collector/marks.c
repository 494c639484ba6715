#include <errno.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/embed.h"
#include "collector/control.h"
#include "collector/sources.h"
#include "system/file.h"
#include "system/rights.h"

#define ITT_VARIABLE "INTEL_LIBITTNOTIFY64"

/* A talkative program must not keep the collector from its other work. */
enum { MOST_MESSAGES_A_DRAIN = 4096 };
/* A program that is hung up on connects again at each call, so a few of others' are put up with. */
enum { MOST_OF_OTHER_USERS = 32 };

extern const struct embedded embedded_itt_library;

enum { FOR_DESCENDANTS, FOR_ALL, FOR_SESSION, LISTENERS };

struct connection {
	int fd;
	pid_t pid;
	enum { HEEDED, NEW, DOUBTED, NOT_FOLLOWED_HERE, OTHER_USER } standing;
};

struct marks {
	struct source source;
	struct listener listeners[LISTENERS];
	ARRAY(struct connection) connections;
};

static void add_mark(struct collection *collection, const struct sep_marks_message *message,
		     const char *name)
{
	struct record record = { .time = message->seconds * SECOND + message->nanoseconds,
				 .pid = message->pid,
				 .tid = message->tid,
				 .name = name };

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
static bool read_messages(struct collection *collection, const struct connection *connection)
{
	const size_t fixed = offsetof(struct sep_marks_message, name);

	for (int i = 0; i < MOST_MESSAGES_A_DRAIN; i++) {
		struct sep_marks_message message;
		ssize_t size = recv(connection->fd, &message, sizeof(message), MSG_DONTWAIT);

		if (size < (ssize_t)fixed)
			return size < 0 && errno == EAGAIN;
		if (message.verb == SEP_MARKS_PAUSE || message.verb == SEP_MARKS_RESUME) {
			if (connection->standing == HEEDED && collection->set_sampling)
				collection->set_sampling(collection,
							 message.verb == SEP_MARKS_RESUME);
			return false;
		}

		g_autofree char *name = g_strndup(message.name, size - fixed);

		if (connection->standing != HEEDED)
			continue;
		if (message.verb == SEP_MARKS_WORK)
			collection->recording->info.work.thousandths +=
				1000 * g_ascii_strtoull(name, NULL, 10);
		else
			add_mark(collection, &message, name);
	}
	return true;
}

static void accept_all(struct marks *marks, struct collection *collection, int kind)
{
	bool known = kind != FOR_SESSION || plan_has_targets(collection->plan);
	unsigned others = 0;
	struct ucred peer;

	for_each(connection, &marks->connections)
		others += connection->standing == OTHER_USER;
	for (int i = 0, fd;
	     i < SOMAXCONN && (fd = listener_accept(&marks->listeners[kind], &peer)) >= 0; i++) {
		bool trusted = peer_is_trusted(&peer, rights_user());

		if (!trusted && ++others > MOST_OF_OTHER_USERS) {
			close(fd);
			continue;
		}
		collection_watch(collection, fd);
		array_push(&marks->connections,
			   (struct connection){ .fd = fd,
						.pid = peer.pid,
						.standing = !trusted ? OTHER_USER
							    : known  ? HEEDED
								     : NEW });
	}
}

/* The news of its birth may still be in a ring. Its first message brings on the next round. */
static void judge(struct collection *collection, struct connection *connection)
{
	if (connection->standing == HEEDED || connection->standing == OTHER_USER)
		return;
	if (reducer_follows(collection->reducer, connection->pid))
		connection->standing = HEEDED;
	else
		connection->standing = connection->standing == NEW ? DOUBTED : NOT_FOLLOWED_HERE;
}

static void marks_drain(struct source *source, struct collection *collection)
{
	struct marks *marks = (void *)source;
	uint32_t kept = 0;

	for (int kind = 0; kind < LISTENERS; kind++)
		accept_all(marks, collection, kind);
	for_each(connection, &marks->connections) {
		judge(collection, connection);
		if (connection->standing == DOUBTED || read_messages(collection, connection))
			marks->connections.items[kept++] = *connection;
		else
			close(connection->fd);
	}
	marks->connections.count = kept;
}

static void marks_close(struct source *source)
{
	struct marks *marks = (void *)source;

	for_each(connection, &marks->connections)
		close(connection->fd);
	array_free(&marks->connections);
	for (int kind = 0; kind < LISTENERS; kind++)
		listener_close(&marks->listeners[kind]);
	g_free(marks);
}

static const struct source_ops marks_ops = { .drain = marks_drain,
					     .finish = marks_drain,
					     .close = marks_close };

/* It lives in the user's cache, where programs that run under `start` can be pointed to it too. */
static bool offer_itt_collector(struct collection *collection, GError **error)
{
	const struct plan *plan = collection->plan;
	const struct embedded *library = &embedded_itt_library;
	g_autofree char *path = rights_cache_path("itt", "libsep-itt.so");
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

static void listen_as(struct listener *listener, const char *prefix, const char *session)
{
	g_autofree char *name = g_strconcat(prefix, session ?: control_session(), NULL);

	listener_open(listener, name);
}

struct source *marks_open(struct collection *collection, GError **error)
{
	const struct plan *plan = collection->plan;

	if (!offer_itt_collector(collection, error))
		return NULL;

	struct marks *marks = g_new(struct marks, 1);

	*marks = (struct marks){ .source.ops = &marks_ops,
				 .listeners = { NO_LISTENER, NO_LISTENER, NO_LISTENER } };
	if (plan->command)
		listener_open_for_descendants(&marks->listeners[FOR_DESCENDANTS], SEP_MARKS_SOCKET,
					      collection->environment);
	if (plan_has_targets(plan))
		listen_as(&marks->listeners[FOR_ALL], SEP_MARKS_SOCKET_FOR_ALL, NULL);
	listen_as(&marks->listeners[FOR_SESSION], SEP_MARKS_SOCKET,
		  plan->command ? g_environ_getenv(collection->environment, "SEP_SESSION") : NULL);
	for (int kind = 0; kind < LISTENERS; kind++)
		collection_watch(collection, marks->listeners[kind].fd);
	return &marks->source;
}
