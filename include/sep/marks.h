/* SPDX-License-Identifier: MIT */
/*
 * Lets a program steer the profiler. Copy this one header; there is nothing to link.
 *
 *   sep_pause(), sep_resume()     stop and restart sampling; they return once that has happened
 *   sep_begin("name"), sep_end()  name a region on this thread; regions nest
 *   sep_mark("name")              name what follows on all threads; "" ends it
 *
 * They work under `sepctl record` and `sepctl start`, from any thread, and leave errno alone. With
 * no profiler they do nothing, and look for one at most once a second. They compile to nothing
 * with SEP_DISABLE, and on anything but x86-64 Linux.
 */
#ifndef SEP_MARKS_H
#define SEP_MARKS_H

#include <stdint.h>

/* What goes to the collector. Its socket is abstract, and named by this prefix and the session. */
#define SEP_MARKS_SOCKET "sepctl/marks/"
enum sep_marks_verb {
	SEP_MARKS_PAUSE,
	SEP_MARKS_RESUME,
	SEP_MARKS_BEGIN,
	SEP_MARKS_END,
	SEP_MARKS_ALL
};

struct sep_marks_message {
	int64_t seconds, nanoseconds; /* on CLOCK_MONOTONIC */
	uint32_t verb, pid, tid;
	char name[228];
};

#if defined(__linux__) && defined(__x86_64__) && defined(__GNUC__) && !defined(SEP_DISABLE)

#include <asm/unistd.h>
#include <stdlib.h>
#include <time.h>

/* Weak, so that all of a program's files share them. A link is a socket's inode and descriptor. */
extern uint64_t sep_marks_link;
extern time_t sep_marks_last_failure;
__attribute__((weak)) uint64_t sep_marks_link;
__attribute__((weak)) time_t sep_marks_last_failure;

enum { SEP_MARKS_INTERRUPTED = -4, SEP_MARKS_PATIENCE = 2 /* seconds */ };

/* System calls are made directly: that needs no feature macros, and does not touch errno. */
static __inline__ long sep_marks_call(long number, long a, const void *b, long c, long d,
				      const void *e)
{
	register long r10 __asm__("r10") = d;
	register const void *r8 __asm__("r8") = e;
	register long r9 __asm__("r9") = 0;

	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
	return number;
}

static __inline__ long sep_marks_copy(char *to, long at, long room, const char *text)
{
	while (text && *text && at < room)
		to[at++] = *text++;
	return at;
}

/* A connection to the collector of that session, if it is root's or this user's; or -1. */
static __inline__ long sep_marks_connect_to(const char *session)
{
	enum {
		UNIX = 1,
		PACKETS = 5,
		CLOSE_ON_EXEC = 0x80000,
		SOCKET = 1,
		PEER = 17,
		SEND_TIMEOUT = 21
	};
	char address[110] = { UNIX };
	long patience[2] = { SEP_MARKS_PATIENCE, 0 },
	     fd = sep_marks_call(__NR_socket, UNIX, (void *)(PACKETS | CLOSE_ON_EXEC), 0, 0, 0);
	long size = sep_marks_copy(address,
				   sep_marks_copy(address, 3, sizeof(address), SEP_MARKS_SOCKET),
				   sizeof(address), session);
	uint32_t peer[3] = { 0, 0, 0 }, peer_size = sizeof(peer);

	if (fd < 0)
		return -1;
	sep_marks_call(__NR_setsockopt, fd, (void *)SOCKET, SEND_TIMEOUT, (long)patience,
		       (void *)sizeof(patience));
	if (!sep_marks_call(__NR_connect, fd, address, size, 0, 0) &&
	    !sep_marks_call(__NR_getsockopt, fd, (void *)SOCKET, PEER, (long)peer, &peer_size) &&
	    (!peer[1] || peer[1] == sep_marks_call(__NR_geteuid, 0, 0, 0, 0, 0)))
		return fd;
	sep_marks_call(__NR_close, fd, 0, 0, 0, 0);
	return -1;
}

static __inline__ long sep_marks_connect(void)
{
	const char *session = getenv("SEP_SESSION");
	time_t now = time(NULL);
	char own[16] = "user-", *end = own + 5;
	long fd, user, rest;

	if (now == __atomic_load_n(&sep_marks_last_failure, __ATOMIC_RELAXED))
		return -1;
	for (rest = user = sep_marks_call(__NR_geteuid, 0, 0, 0, 0, 0); rest >= 10; rest /= 10)
		end++;
	for (rest = user; end >= own + 5; rest /= 10)
		*end-- = (char)('0' + rest % 10);
	fd = sep_marks_connect_to(session ? session : own);
	if (fd < 0 && user && !session)
		fd = sep_marks_connect_to("user-0");
	if (fd < 0)
		__atomic_store_n(&sep_marks_last_failure, now, __ATOMIC_RELAXED);
	return fd;
}

/* The inode shows whether the program has since closed the descriptor and used its number again. */
static __inline__ uint64_t sep_marks_link_for(long fd)
{
	uint64_t status[18] = { 0 };

	sep_marks_call(__NR_fstat, fd, status, 0, 0, 0);
	return status[1] << 32 | (uint64_t)fd;
}

static __inline__ int sep_marks_send_on(long fd, enum sep_marks_verb verb, const char *name)
{
	enum { MONOTONIC = 1, NO_SIGNAL = 0x4000 };
	struct sep_marks_message message;
	long size = sep_marks_copy(message.name, 0, sizeof(message.name), name), sent;

	size += (long)(sizeof(message) - sizeof(message.name));
	message.verb = verb;
	message.pid = (uint32_t)sep_marks_call(__NR_getpid, 0, 0, 0, 0, 0);
	message.tid = (uint32_t)sep_marks_call(__NR_gettid, 0, 0, 0, 0, 0);
	sep_marks_call(__NR_clock_gettime, MONOTONIC, &message, 0, 0, 0);
	do
		sent = sep_marks_call(__NR_sendto, fd, &message, size, NO_SIGNAL, 0);
	while (sent == SEP_MARKS_INTERRUPTED);
	return sent > 0;
}

static __inline__ void sep_marks_send(enum sep_marks_verb verb, const char *name)
{
	uint64_t link = __atomic_load_n(&sep_marks_link, __ATOMIC_ACQUIRE);
	long fd = (uint32_t)link;

	if (link && link == sep_marks_link_for(fd) && sep_marks_send_on(fd, verb, name))
		return;
	/* A dead connection stays open, because another thread may be about to use its number. */
	if (link &&
	    !__atomic_compare_exchange_n(&sep_marks_link, &link, 0, 0, __ATOMIC_ACQ_REL,
					 __ATOMIC_ACQUIRE) &&
	    link)
		return;
	if ((fd = sep_marks_connect()) < 0)
		return;
	sep_marks_send_on(fd, verb, name);
	link = 0;
	if (!__atomic_compare_exchange_n(&sep_marks_link, &link, sep_marks_link_for(fd), 0,
					 __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
		sep_marks_call(__NR_close, fd, 0, 0, 0, 0);
}

/* The kernel counts `left` down, so signals neither cut the wait short nor start it again. */
static __inline__ void sep_marks_wait(long fd)
{
	enum { READABLE = 1 };
	struct {
		int fd;
		short wanted, found;
	} watch;
	long left[2] = { SEP_MARKS_PATIENCE, 0 };

	watch.fd = (int)fd;
	watch.wanted = READABLE;
	while (sep_marks_call(__NR_ppoll, (long)&watch, (void *)1, (long)left, 0, 0) ==
	       SEP_MARKS_INTERRUPTED)
		;
}

/* On a connection of its own, which the collector closes once it has acted. */
static __inline__ void sep_marks_ask(enum sep_marks_verb verb)
{
	long fd = sep_marks_connect();

	if (fd < 0)
		return;
	if (sep_marks_send_on(fd, verb, 0))
		sep_marks_wait(fd);
	sep_marks_call(__NR_close, fd, 0, 0, 0, 0);
}

#define sep_pause() sep_marks_ask(SEP_MARKS_PAUSE)
#define sep_resume() sep_marks_ask(SEP_MARKS_RESUME)
#define sep_begin(name) sep_marks_send(SEP_MARKS_BEGIN, name)
#define sep_end() sep_marks_send(SEP_MARKS_END, 0)
#define sep_mark(name) sep_marks_send(SEP_MARKS_ALL, name)

#else

#define sep_pause() ((void)0)
#define sep_resume() ((void)0)
#define sep_begin(name) ((void)(name))
#define sep_end() ((void)0)
#define sep_mark(name) ((void)(name))

#endif
#endif
