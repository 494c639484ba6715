/*
 * How `sepctl stop` and its kin reach a collector: an abstract socket, which leaves nothing behind.
 * Each side checks who the other is. SEP_SESSION names the collection, so that several can run.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"

enum control_verb { CONTROL_STATUS, CONTROL_PAUSE, CONTROL_RESUME, CONTROL_MARK, CONTROL_STOP };

enum { MOST_MARK_BYTES = 1024 };

struct control_request {
	enum control_verb verb;
	char text[MOST_MARK_BYTES + 1];
	int connection;
	int terminal; /* the caller's standard error */
};

/* The session that `start` uses and the other commands look for. */
const char *control_session(void);
/* The one that they try next: that of a `record` in the foreground. The caller frees it. */
char *control_foreground_session(void);

/* A listening socket, or -1 with errno set: EADDRINUSE if the session is taken. */
int control_listen(const char *session);
/* The same under an exact name, and the next connection to it from a trusted user, or -1. */
int control_listen_as(const char *name);
int control_accept_trusted(int listener, uid_t guest);
/* Takes the next request from root, ourselves or `guest`. False if none is waiting. */
bool control_accept(int listener, uid_t guest, struct control_request *request);
/* Answers with the text, or with the error if there is one, and closes the request. */
void control_reply(struct control_request *request, const char *text, const GError *error);

/* The collector's answer, or NULL. Sets *absent, and no error, if none is running. */
char *control_call(enum control_verb verb, const char *text, bool *absent, GError **error);
