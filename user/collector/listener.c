#include "collector/listener.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/random.h>
#include <sys/un.h>
#include <unistd.h>

#include "system/file.h"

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

int listener_accept(struct listener *listener, struct ucred *peer)
{
	put_up_sign(listener);

	int connection = listener->fd < 0 ? -1 : accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC);

	if (connection >= 0)
		*peer = peer_of(connection);
	return connection;
}

struct ucred peer_of(int connection)
{
	struct ucred peer = { .uid = -1 };

	getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) });
	return peer;
}

bool peer_is_trusted(const struct ucred *peer, uid_t guest)
{
	return peer->uid == 0 || peer->uid == geteuid() || peer->uid == guest;
}
