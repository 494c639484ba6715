/*
 * How `sepctl stop` and its kin reach a collector: the one that they descend from, else that of
 * `start`, else that of a `record`. SEP_SESSION keeps collections apart. Each side checks who the
 * other is.
 */
#pragma once

#include <sep/marks.h>
#include <sys/socket.h>

#include "base/error.h"

/*
 * A collector's socket. It is abstract, so it leaves nothing behind, but anybody can take its name
 * first. It then takes a spare name that nobody can guess; sep/marks.h has the search for those.
 */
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

/* Root, ourselves or `guest`. */
bool peer_is_trusted(const struct ucred *peer, uid_t guest);

enum control_verb { CONTROL_STATUS, CONTROL_PAUSE, CONTROL_RESUME, CONTROL_MARK, CONTROL_STOP };

enum { MOST_MARK_BYTES = 1024 };

struct control_request {
	enum control_verb verb;
	char text[MOST_MARK_BYTES + 1];
	int connection;
	int terminal; /* the standard error of a caller that says to stop */
};

/* The session that `start` uses and the other commands look for. */
const char *control_session(void);

/* Listens as the collector of `start`. Fails if the session has one. */
bool control_listen_in_background(struct listener *listener, GError **error);
/* Listens for descendants that have this environment, and for other terminals. */
void control_listen_in_foreground(struct listener *own, struct listener *shared,
				  char **environment);
/* Takes the next request from root, ourselves or `guest`. False if none is waiting. */
bool control_accept(struct listener *listener, uid_t guest, struct control_request *request);
/* Answers with the text, or with the error if there is one, and closes the request. */
void control_reply(struct control_request *request, const char *text, const GError *error);

/* The collector's answer, or NULL. Sets *absent, and no error, if none is running. */
char *control_call(enum control_verb verb, const char *text, bool *absent, GError **error);

/* These remember the recording that `start` began, for a `stop` that finds its collector gone. */

/* `host` is NULL for this machine. */
void background_remember(const char *host, const char *path);
/* The path, or NULL; it is then forgotten. The caller frees it. */
char *background_take(const char *host);
