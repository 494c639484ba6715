/* SPDX-License-Identifier: MIT */
/*
 * Lets a program steer the profiler. Copy this one header; there is nothing to link.
 *
 *   sep_pause(), sep_resume()     stop and restart sampling; they return once that has happened
 *   sep_begin("name"), sep_end()  name a region on this thread; regions nest
 *   sep_mark("name")              name what follows on all threads; "" ends it
 *   sep_work(count)               say that this many more units of work are done, for `sepctl
 * bench`
 *
 * They work under `sepctl record` and `sepctl start`, from any thread, and leave errno alone. With
 * no profiler they do nothing, and look for one at most once a second. They compile to nothing
 * with SEP_DISABLE, and on anything but x86-64 Linux.
 */
#ifndef SEP_MARKS_H
#define SEP_MARKS_H

#include <stdint.h>

/*
 * The collector's sockets are abstract. The prefix is followed by "PID:" and SEP_SESSION for its
 * descendants, by "all:" and the session if it samples other programs, and by the session alone
 * for descendants that have lost their parents. If a name is taken, the collector adds "/" and a
 * secret to its stem, and sees to it that a datagram socket has the name, as a sign of that.
 */
#define SEP_MARKS_SOCKET "sepctl/marks/"
#define SEP_MARKS_SOCKET_FOR_ALL SEP_MARKS_SOCKET "all:"
enum { SEP_MARKS_NAME_ROOM = 108, SEP_MARKS_STEM = 90, SEP_MARKS_SECRET = 16 };

/* What goes to the collector. */
enum sep_marks_verb {
	SEP_MARKS_PAUSE,
	SEP_MARKS_RESUME,
	SEP_MARKS_BEGIN,
	SEP_MARKS_END,
	SEP_MARKS_ALL,
	SEP_MARKS_WORK /* the name is a number */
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

enum {
	SEP_MARKS_INTERRUPTED = -4,
	SEP_MARKS_HERE = -100,
	SEP_MARKS_CLOSE_ON_EXEC = 0x80000,
	SEP_MARKS_PATIENCE = 2 /* seconds */
};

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

/* These two add to a socket's name, and return its length. */
static __inline__ long sep_marks_add(char *name, long at, const char *text)
{
	at = sep_marks_copy(name, at, SEP_MARKS_NAME_ROOM - 1, text);
	name[at] = 0;
	return at;
}

static __inline__ long sep_marks_add_number(char *name, long at, long number)
{
	char digits[24], *first = digits + sizeof(digits) - 1;

	*first = 0;
	do
		*--first = (char)('0' + number % 10);
	while (number /= 10);
	return sep_marks_add(name, at, first);
}

static __inline__ void sep_marks_name_ancestor(char *name, const char *prefix, long pid,
					       const char *session)
{
	long at = sep_marks_add_number(name, sep_marks_add(name, 0, prefix), pid);

	sep_marks_add(name, sep_marks_add(name, at, ":"), session);
}

static __inline__ long sep_marks_close(long fd)
{
	sep_marks_call(__NR_close, fd, 0, 0, 0, 0);
	return -1;
}

static __inline__ long sep_marks_open(const char *path)
{
	return sep_marks_call(__NR_openat, SEP_MARKS_HERE, path, SEP_MARKS_CLOSE_ON_EXEC, 0, 0);
}

/* A stranger's socket may never accept, so there is little patience until it is connected. */
static __inline__ long sep_marks_dial(const char *name, long type)
{
	enum { UNIX = 1, SOCKET = 1, SEND_TIMEOUT = 21 };
	char address[2 + SEP_MARKS_NAME_ROOM] = { UNIX };
	long moment[2] = { 0, 10000 }, patience[2] = { SEP_MARKS_PATIENCE, 0 }, failure, tries = 0;
	long size = sep_marks_copy(address, 3, sizeof(address), name);
	long fd = sep_marks_call(__NR_socket, UNIX, (void *)(type | SEP_MARKS_CLOSE_ON_EXEC), 0, 0,
				 0);

	if (fd < 0)
		return fd;
	sep_marks_call(__NR_setsockopt, fd, (void *)SOCKET, SEND_TIMEOUT, (long)moment,
		       (void *)sizeof(moment));
	do
		failure = sep_marks_call(__NR_connect, fd, address, size, 0, 0);
	while (failure == SEP_MARKS_INTERRUPTED && ++tries < 100);
	if (failure) {
		sep_marks_close(fd);
		return failure;
	}
	sep_marks_call(__NR_setsockopt, fd, (void *)SOCKET, SEND_TIMEOUT, (long)patience,
		       (void *)sizeof(patience));
	return fd;
}

/* A connection to that socket, if it is root's or this user's, and `pid`'s unless that is 0. */
static __inline__ long sep_marks_connect_to(const char *name, long pid)
{
	enum { PACKETS = 5, SOCKET = 1, PEER = 17 };
	long fd = sep_marks_dial(name, PACKETS);
	uint32_t peer[3] = { 0, 0, 0 }, peer_size = sizeof(peer);

	if (fd < 0)
		return -1;
	if (!sep_marks_call(__NR_getsockopt, fd, (void *)SOCKET, PEER, (long)peer, &peer_size) &&
	    (!pid || peer[0] == pid) &&
	    (!peer[1] || peer[1] == sep_marks_call(__NR_geteuid, 0, 0, 0, 0, 0)))
		return fd;
	return sep_marks_close(fd);
}

/* The same to one of the name's spares, from the kernel's list, where they follow an "@". */
static __inline__ long sep_marks_search(const char *name, long pid)
{
	char spare[1 + SEP_MARKS_NAME_ROOM] = "@", text[1024] = "";
	long known = sep_marks_add(spare, sep_marks_copy(spare, 1, 1 + SEP_MARKS_STEM, name), "/");
	long list = sep_marks_open("/proc/net/unix"), fd = -1, matched = 0, size, i;

	if (list < 0)
		return -1;
	while (fd < 0 && (size = sep_marks_call(__NR_read, list, text, sizeof(text), 0, 0)) > 0) {
		for (i = 0; fd < 0 && i < size; i++) {
			if (matched >= known && text[i] != '\n')
				spare[matched++] = text[i];
			else
				matched = matched < known && text[i] == spare[matched] ? matched + 1
										       : 0;
			if (matched == known + SEP_MARKS_SECRET) {
				fd = sep_marks_connect_to(spare + 1, pid);
				matched = 0;
			}
		}
	}
	sep_marks_close(list);
	return fd;
}

/* The list may be long, so it is read only where there is a sign. */
static __inline__ long sep_marks_find(const char *name, long pid)
{
	enum { DATAGRAMS = 2, NOT_PERMITTED = -1 };
	long fd = sep_marks_connect_to(name, pid), sign;

	if (fd >= 0)
		return fd;
	sign = sep_marks_dial(name, DATAGRAMS);
	if (sign >= 0)
		sep_marks_close(sign);
	return sign >= NOT_PERMITTED ? sep_marks_search(name, pid) : -1;
}

/* 0 if it cannot be told. The file begins "PID (NAME) STATE PARENT". */
static __inline__ long sep_marks_parent(long pid)
{
	char text[SEP_MARKS_NAME_ROOM];
	long at = sep_marks_add_number(text, sep_marks_add(text, 0, "/proc/"), pid), fd, size,
	     parent = 0;

	sep_marks_add(text, at, "/stat");
	if ((fd = sep_marks_open(text)) < 0)
		return 0;
	size = sep_marks_call(__NR_read, fd, text, sizeof(text), 0, 0);
	sep_marks_close(fd);
	for (at = size - 1; at > 0 && text[at] != ')';)
		at--;
	for (at += 4; at < size && text[at] != ' '; at++)
		parent = 10 * parent + text[at] - '0';
	return parent;
}

/* A connection to the nearest collector that this process descends from, or -1. */
static __inline__ long sep_marks_find_ancestor(const char *prefix)
{
	enum { MOST_GENERATIONS = 256 };
	char name[SEP_MARKS_NAME_ROOM];
	long pid = sep_marks_call(__NR_getppid, 0, 0, 0, 0, 0), fd, i;

	for (i = 0; pid > 0 && i < MOST_GENERATIONS; i++, pid = sep_marks_parent(pid)) {
		sep_marks_name_ancestor(name, prefix, pid, getenv("SEP_SESSION"));
		if ((fd = sep_marks_find(name, pid)) >= 0)
			return fd;
	}
	return -1;
}

/* Without SEP_SESSION, the sessions are this user's and then root's. */
static __inline__ long sep_marks_find_session(const char *prefix)
{
	const char *session = getenv("SEP_SESSION");
	char name[SEP_MARKS_NAME_ROOM];
	long at = sep_marks_add(name, sep_marks_add(name, 0, prefix), session ? session : "user-");
	long user = sep_marks_call(__NR_geteuid, 0, 0, 0, 0, 0), fd;

	if (!session)
		sep_marks_add_number(name, at, user);
	if ((fd = sep_marks_find(name, 0)) >= 0 || session || !user)
		return fd;
	sep_marks_add_number(name, at, 0);
	return sep_marks_find(name, 0);
}

static __inline__ long sep_marks_connect(void)
{
	time_t now = time(NULL);
	long fd;

	if (now == __atomic_load_n(&sep_marks_last_failure, __ATOMIC_RELAXED))
		return -1;
	if ((fd = sep_marks_find_ancestor(SEP_MARKS_SOCKET)) < 0 &&
	    (fd = sep_marks_find_session(SEP_MARKS_SOCKET_FOR_ALL)) < 0 &&
	    (fd = sep_marks_find_session(SEP_MARKS_SOCKET)) < 0)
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
		sep_marks_close(fd);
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
	sep_marks_close(fd);
}

static __inline__ void sep_marks_work(long count)
{
	char digits[SEP_MARKS_NAME_ROOM];

	sep_marks_add_number(digits, 0, count > 0 ? count : 0);
	sep_marks_send(SEP_MARKS_WORK, digits);
}

#define sep_pause() sep_marks_ask(SEP_MARKS_PAUSE)
#define sep_resume() sep_marks_ask(SEP_MARKS_RESUME)
#define sep_begin(name) sep_marks_send(SEP_MARKS_BEGIN, name)
#define sep_end() sep_marks_send(SEP_MARKS_END, 0)
#define sep_mark(name) sep_marks_send(SEP_MARKS_ALL, name)
#define sep_work(count) sep_marks_work((long)(count))

#else

#define sep_pause() ((void)0)
#define sep_resume() ((void)0)
#define sep_begin(name) ((void)(name))
#define sep_end() ((void)0)
#define sep_mark(name) ((void)(name))
#define sep_work(count) ((void)(count))

#endif
#endif
