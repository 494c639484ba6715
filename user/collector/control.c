#include "collector/control.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "collect/procfs.h"
#include "system/file.h"
#include "system/rights.h"

static int bind_as(const char *name, int type)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	size_t length = MIN(strlen(name), sizeof(address.sun_path) - 1);
	int fd = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	memcpy(address.sun_path + 1, name, length);
	if (fd >= 0 && bind(fd, (struct sockaddr *)&address,
			    offsetof(struct sockaddr_un, sun_path) + 1 + length))
		file_close(&fd);
	return fd;
}

/* Another's sign serves as well as our own, for as long as it lasts. */
static void put_up_sign(struct listener *listener)
{
	if (listener->spare && listener->sign < 0)
		listener->sign = bind_as(listener->name, SOCK_DGRAM);
}

bool listener_open(struct listener *listener, const char *name)
{
	uint64_t secret;

	*listener = (struct listener){ .fd = bind_as(name, SOCK_SEQPACKET), .sign = -1 };
	g_strlcpy(listener->name, name, sizeof(listener->name));
	listener->spare = listener->fd < 0 && errno == EADDRINUSE;
	if (listener->spare && getrandom(&secret, sizeof(secret), 0) == sizeof(secret)) {
		g_autofree char *spare = g_strdup_printf("%.*s/%0*" PRIx64, SEP_MARKS_STEM, name,
							 SEP_MARKS_SECRET, secret);

		listener->fd = bind_as(spare, SOCK_SEQPACKET);
	}
	if (listener->fd < 0 || listen(listener->fd, SOMAXCONN))
		return false;
	put_up_sign(listener);
	return true;
}

bool listener_open_for_descendants(struct listener *listener, const char *prefix,
				   char **environment)
{
	char name[SEP_MARKS_NAME_ROOM];

	sep_marks_name_ancestor(name, prefix, getpid(),
				g_environ_getenv(environment, "SEP_SESSION"));
	return listener_open(listener, name);
}

void listener_close(struct listener *listener)
{
	file_close(&listener->fd);
	file_close(&listener->sign);
	listener->spare = false;
}

/* Who is at the other end; no user if that cannot be told. */
static struct ucred peer_of(int connection)
{
	struct ucred peer = { .uid = -1 };

	getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) });
	return peer;
}

int listener_accept(struct listener *listener, struct ucred *peer)
{
	put_up_sign(listener);
	/* accept makes a socket before it looks for a caller, which costs far more than asking. */
	if (poll(&(struct pollfd){ listener->fd, POLLIN }, 1, 0) <= 0)
		return -1;

	int connection = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC);

	if (connection >= 0)
		*peer = peer_of(connection);
	return connection;
}

bool peer_is_trusted(const struct ucred *peer, uid_t guest)
{
	return peer->uid == 0 || peer->uid == geteuid() || peer->uid == guest;
}

#define DESCENDANTS_SOCKET "sepctl/control/"

enum { LONGEST_REPLY = 16384 };

union descriptor_message {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

const char *control_session(void)
{
	static char own[32];

	snprintf(own, sizeof(own), "user-%u", geteuid());
	return getenv("SEP_SESSION") ?: own;
}

static char *socket_name(bool in_background)
{
	g_autofree char *session =
		g_strconcat(control_session(), in_background ? "" : "/record", NULL);
	g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA1, session, -1);

	return g_strconcat("sepctl/", digest, NULL);
}

/* It does not rely on the sign, which whoever took the name could take too, and then drop. */
static int connect_in_session(bool in_background)
{
	g_autofree char *name = socket_name(in_background);
	int connection = (int)sep_marks_connect_to(name, 0);

	return connection < 0 ? (int)sep_marks_search(name, 0) : connection;
}

static int connect_before_foreground(void)
{
	int connection = (int)sep_marks_find_ancestor(DESCENDANTS_SOCKET);

	return connection < 0 ? connect_in_session(true) : connection;
}

bool control_listen_in_background(struct listener *listener, GError **error)
{
	g_autofree char *name = socket_name(true);
	AUTO_CLOSE int rival = connect_before_foreground();

	if (rival < 0 && !listener_open(listener, name))
		return fail_errno(error, "cannot listen for `sepctl stop`");
	/* Another `start` may have come in between. */
	if (listener->spare)
		rival = (int)sep_marks_connect_to(name, 0);
	return rival < 0 ||
	       fail(error,
		    "a collection is already running; see `sepctl status`, and end it with `sepctl stop`");
}

void control_listen_in_foreground(struct listener *own, struct listener *shared, char **environment)
{
	g_autofree char *name = socket_name(false);

	/* A sandbox that permits no sockets costs only the remote control. */
	listener_open_for_descendants(own, DESCENDANTS_SOCKET, environment);
	listener_open(shared, name);
}

static bool receive(struct control_request *request)
{
	uint8_t verb = 0;
	union descriptor_message control = { 0 };
	struct iovec parts[] = { { &verb, 1 }, { request->text, MOST_MARK_BYTES } };
	struct msghdr message = { .msg_iov = parts,
				  .msg_iovlen = 2,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };
	struct timeval patience = { .tv_sec = 2 };

	setsockopt(request->connection, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	if (recvmsg(request->connection, &message, MSG_CMSG_CLOEXEC) < 1)
		return false;
	if (message.msg_controllen && control.header.cmsg_type == SCM_RIGHTS)
		memcpy(&request->terminal, CMSG_DATA(&control.header), sizeof(int));
	request->verb = verb;
	/* A caller that has given up has said that nothing was done. */
	return verb <= CONTROL_STOP && !poll(&(struct pollfd){ .fd = request->connection }, 1, 0);
}

bool control_accept(struct listener *listener, uid_t guest, struct control_request *request)
{
	struct ucred peer;

	for (int i = 0, connection;
	     i < SOMAXCONN && (connection = listener_accept(listener, &peer)) >= 0; i++) {
		*request = (struct control_request){ .connection = connection, .terminal = -1 };
		if (peer_is_trusted(&peer, guest) && receive(request))
			return true;
		file_close(&request->connection);
		file_close(&request->terminal);
	}
	return false;
}

void control_reply(struct control_request *request, const char *text, const GError *error)
{
	g_autofree char *reply =
		g_strconcat(error ? "-" : "+", error ? error->message : text, NULL);

	send(request->connection, reply, MIN(strlen(reply), LONGEST_REPLY), MSG_NOSIGNAL);
	file_close(&request->connection);
	file_close(&request->terminal);
}

static bool send_request(int connection, uint8_t verb, const char *text)
{
	union descriptor_message control = { .header = { CMSG_LEN(sizeof(int)), SOL_SOCKET,
							 SCM_RIGHTS } };
	struct iovec parts[] = { { &verb, 1 }, { (char *)text, strlen(text) } };
	struct msghdr message = { .msg_iov = parts,
				  .msg_iovlen = 2,
				  .msg_control = &control,
				  .msg_controllen = verb == CONTROL_STOP ? sizeof(control) : 0 };

	memcpy(CMSG_DATA(&control.header), &(int){ STDERR_FILENO }, sizeof(int));
	return sendmsg(connection, &message, MSG_NOSIGNAL) > 0;
}

/* A tracer stops a collector too, but never for long. */
static bool check_running(pid_t collector, GError **error)
{
	uint64_t deadline = clock_now() + SECOND;
	struct task_status status;

	while (procfs_read_status(collector, collector, &status) &&
	       g_ascii_toupper(status.state) == 'T') {
		if (clock_now() > deadline)
			return fail(
				error,
				"the collector is stopped; continue it with `fg` or `kill -CONT %d`, and try again",
				collector);
		g_usleep(10 * MILLISECOND / MICROSECOND);
	}
	return true;
}

/* Only `stop` may take long, since it waits for the names. */
static bool await_reply(int connection, enum control_verb verb, GError **error)
{
	uint64_t deadline = verb == CONTROL_STOP ? UINT64_MAX : clock_now() + 20 * SECOND;
	pid_t collector = peer_of(connection).pid;

	while (poll(&(struct pollfd){ .fd = connection, .events = POLLIN }, 1, 500) <= 0) {
		if (!check_running(collector, error))
			return false;
		if (clock_now() > deadline)
			return fail(
				error,
				"the collector (pid %d) does not answer; it may be finding names, or be frozen",
				collector);
	}
	return true;
}

char *control_call(enum control_verb verb, const char *text, bool *absent, GError **error)
{
	AUTO_CLOSE int connection = connect_before_foreground();
	char reply[LONGEST_REPLY + 1] =
		"-the collection belongs to another user, or its collector has died";
	ssize_t size = 0;

	if (connection < 0)
		connection = connect_in_session(false);
	*absent = connection < 0;
	/* A request that lay unread would hold our standard error open. */
	if (*absent || !check_running(peer_of(connection).pid, error))
		return NULL;
	if (send_request(connection, verb, text)) {
		if (!await_reply(connection, verb, error))
			return NULL;
		size = recv(connection, reply, LONGEST_REPLY, 0);
	}
	if (size > 0) {
		reply[size] = '\0';
	} else {
		/* One that was ending by itself takes no more requests, and is gone by now. */
		AUTO_CLOSE int again = connect_in_session(true);

		*absent = again < 0;
		if (*absent)
			return NULL;
	}
	if (*reply == '+')
		return g_strdup(reply + 1);
	g_set_error_literal(error, SEP_ERROR, ERROR_FAILED, reply + 1);
	return NULL;
}

static char *link_path(const char *host)
{
	g_autofree char *session =
		g_strjoin("@", control_session(), host ?: g_get_host_name(), NULL);
	g_autofree char *name = g_uri_escape_string(session, "@", FALSE);

	return rights_cache_path("sessions", name);
}

void background_remember(const char *host, const char *path)
{
	g_autofree char *link = link_path(host);

	unlink(link);
	if (symlink(path, link))
		return;
}

char *background_take(const char *host)
{
	g_autofree char *link = link_path(host);
	char *path = g_file_read_link(link, NULL);

	unlink(link);
	return path;
}
