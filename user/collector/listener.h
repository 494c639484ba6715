/*
 * A collector's socket. It is abstract, so it leaves nothing behind, but anybody can take its name
 * first. It then takes a spare name that nobody can guess; sep/marks.h has the search for those.
 */
#pragma once

#include <sep/marks.h>
#include <stdbool.h>
#include <sys/socket.h>

struct listener {
	int fd, sign;
	bool spare;
	char name[SEP_MARKS_NAME_ROOM];
};

#define NO_LISTENER                  \
	{                            \
		.fd = -1, .sign = -1 \
	}

/* Fails with errno set. */
bool listener_open(struct listener *listener, const char *name);
/* Under the name that this process's descendants look for, if they have this environment. */
bool listener_open_for_descendants(struct listener *listener, const char *prefix,
				   char **environment);
void listener_close(struct listener *listener);

/* The next connection, or -1. Callers take at most SOMAXCONN at a time, or a flood holds them. */
int listener_accept(struct listener *listener, struct ucred *peer);

/* Who is at the other end; no user if that cannot be told. */
struct ucred peer_of(int connection);
/* Root, ourselves or `guest`. */
bool peer_is_trusted(const struct ucred *peer, uid_t guest);
