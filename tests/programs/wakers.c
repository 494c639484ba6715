/* A client and a server take turns over the channel that the argument names. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CLIENT, SERVER, TURNS = 200 };

static const char *channel;
static int in[2], out[2];
static sem_t *semaphores;

static int uses(const char *word)
{
	return strstr(channel, word) != NULL;
}

static void check(int succeeded)
{
	if (!succeeded)
		abort();
}

static int bound_socket(int type, struct sockaddr_in *address)
{
	int fd = socket(AF_INET, type, 0);
	socklen_t size = sizeof(*address);

	*address = (struct sockaddr_in){ .sin_family = AF_INET,
					 .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	check(!bind(fd, (void *)address, size) && !getsockname(fd, (void *)address, &size));
	return fd;
}

static void connect_on_loopback(int type)
{
	struct sockaddr_in addresses[2];

	for (int side = CLIENT; side <= SERVER; side++)
		in[side] = bound_socket(type, &addresses[side]);
	if (type == SOCK_STREAM)
		check(!listen(in[SERVER], 1));
	else
		check(!connect(in[SERVER], (void *)&addresses[CLIENT], sizeof(*addresses)));
	check(!connect(in[CLIENT], (void *)&addresses[SERVER], sizeof(*addresses)));
	if (type == SOCK_STREAM)
		in[SERVER] = accept(in[SERVER], NULL, NULL);
}

static void open_channel(void)
{
	if (uses("futex")) {
		semaphores =
			mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
		check(!sem_init(&semaphores[CLIENT], 1, 0) && !sem_init(&semaphores[SERVER], 1, 0));
	} else if (uses("pipe")) {
		for (int side = CLIENT, ends[2]; side <= SERVER; side++) {
			check(!pipe(ends));
			in[side] = ends[0];
			out[!side] = ends[1];
		}
	} else {
		if (uses("unix"))
			check(!socketpair(AF_UNIX, SOCK_STREAM, 0, in));
		else
			connect_on_loopback(uses("udp") ? SOCK_DGRAM : SOCK_STREAM);
		memcpy(out, in, sizeof(out));
	}
}

__attribute__((noipa)) static void await_peer(int side, int epoll)
{
	struct epoll_event event = { .events = EPOLLIN };
	char byte;

	if (uses("epoll")) {
		epoll_ctl(epoll, EPOLL_CTL_ADD, in[side], &event);
		check(epoll_wait(epoll, &event, 1, -1) == 1);
	}
	check(semaphores ? !sem_wait(&semaphores[side]) : read(in[side], &byte, 1) == 1);
}

/* A socket's time-out comes by the timer softirq, and a sleep's by a hard interrupt. */
__attribute__((noipa)) static void await_timers(int unused_socket)
{
	struct timeval moment = { .tv_usec = 1000 };
	char byte;

	check(!setsockopt(unused_socket, SOL_SOCKET, SO_RCVTIMEO, &moment, sizeof(moment)));
	check(read(unused_socket, &byte, 1) < 0);
	check(!usleep(1000));
}

int main(int argc, char **argv)
{
	channel = argv[1];
	open_channel();

	int side = fork() ? CLIENT : SERVER, epoll = epoll_create(1);

	prctl(PR_SET_NAME, side == CLIENT ? "client" : "server");
	for (int turn = 0; turn < 2 * TURNS; turn++) {
		if (turn % 2 != side) {
			await_peer(side, epoll);
			continue;
		}
		usleep(100); /* so that the other is asleep */
		check(semaphores ? !sem_post(&semaphores[!side]) : write(out[side], "", 1) == 1);
	}
	/* Not on the channel: a peer that reads from a Unix socket wakes its writer. */
	await_timers(bound_socket(SOCK_DGRAM, &(struct sockaddr_in){ 0 }));
	wait(NULL);
	return 0;
}
