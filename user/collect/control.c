#include "collect/control.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/file.h"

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

char *control_foreground_session(void)
{
	return g_strconcat(control_session(), "/record", NULL);
}

static char *socket_name(const char *session)
{
	g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA1, session, -1);

	return g_strconcat("sepctl/", digest, NULL);
}

/* Returns the address's size. */
static socklen_t abstract_address(const char *name, struct sockaddr_un *address)
{
	size_t length = MIN(strlen(name), sizeof(address->sun_path) - 1);

	*address = (struct sockaddr_un){ AF_UNIX };
	memcpy(address->sun_path + 1, name, length);
	return offsetof(struct sockaddr_un, sun_path) + 1 + length;
}

static bool peer_is_trusted(int connection, uid_t guest)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);

	return !getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) &&
	       (peer.uid == 0 || peer.uid == geteuid() || peer.uid == guest);
}

int control_listen_as(const char *name)
{
	struct sockaddr_un address;
	socklen_t size = abstract_address(name, &address);
	int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (listener >= 0 &&
	    (bind(listener, (struct sockaddr *)&address, size) || listen(listener, SOMAXCONN)))
		file_close(&listener);
	return listener;
}

int control_listen(const char *session)
{
	g_autofree char *name = socket_name(session);

	return control_listen_as(name);
}

int control_accept_trusted(int listener, uid_t guest)
{
	int connection;

	while ((connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC)) >= 0 &&
	       !peer_is_trusted(connection, guest))
		close(connection);
	return connection;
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
	return verb <= CONTROL_STOP;
}

bool control_accept(int listener, uid_t guest, struct control_request *request)
{
	for (int connection; (connection = control_accept_trusted(listener, guest)) >= 0;) {
		*request = (struct control_request){ .connection = connection, .terminal = -1 };
		if (receive(request))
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

static int connect_to(const char *session)
{
	struct sockaddr_un address;
	g_autofree char *name = socket_name(session);
	socklen_t size = abstract_address(name, &address);
	int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

	if (connection >= 0 && connect(connection, (struct sockaddr *)&address, size))
		file_close(&connection);
	return connection;
}

static bool send_request(int connection, uint8_t verb, const char *text)
{
	union descriptor_message control = { .header = { CMSG_LEN(sizeof(int)), SOL_SOCKET,
							 SCM_RIGHTS } };
	struct iovec parts[] = { { &verb, 1 }, { (char *)text, strlen(text) } };
	struct msghdr message = { .msg_iov = parts,
				  .msg_iovlen = 2,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };

	memcpy(CMSG_DATA(&control.header), &(int){ STDERR_FILENO }, sizeof(int));
	return sendmsg(connection, &message, MSG_NOSIGNAL) > 0;
}

static int connect_to_collector(void)
{
	g_autofree char *foreground = control_foreground_session();
	int connection = connect_to(control_session());

	return connection < 0 ? connect_to(foreground) : connection;
}

char *control_call(enum control_verb verb, const char *text, bool *absent, GError **error)
{
	AUTO_CLOSE int connection = connect_to_collector();
	char reply[LONGEST_REPLY + 1] =
		"-the collection belongs to another user, or its collector has died";
	ssize_t size = 0;

	*absent = connection < 0;
	if (*absent)
		return NULL;
	if (peer_is_trusted(connection, 0) && send_request(connection, verb, text))
		size = TEMP_FAILURE_RETRY(recv(connection, reply, LONGEST_REPLY, 0));
	if (size > 0) {
		reply[size] = '\0';
	} else {
		/* One that was ending by itself takes no more requests, and is gone by now. */
		AUTO_CLOSE int again = connect_to(control_session());

		*absent = again < 0;
		if (*absent)
			return NULL;
	}
	if (*reply == '+')
		return g_strdup(reply + 1);
	g_set_error_literal(error, SEP_ERROR, ERROR_FAILED, reply + 1);
	return NULL;
}
