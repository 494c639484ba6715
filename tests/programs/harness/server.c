/* server EFFORT: after a moment, answers each byte that comes to the socket ./socket. */
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "work.h"

WORK(answer)

int main(int argc, char **argv)
{
	struct sockaddr_un address = { AF_UNIX, "socket" };
	int listener = socket(AF_UNIX, SOCK_STREAM, 0);
	char byte;

	usleep(30000);
	unlink(address.sun_path);
	if (bind(listener, (struct sockaddr *)&address, sizeof(address)) || listen(listener, 1))
		return 1;
	for (int client; (client = accept(listener, NULL, NULL)) >= 0; close(client))
		while (read(client, &byte, 1) == 1 &&
		       (answer(atol(argv[1])), write(client, &byte, 1)))
			;
	return 1;
}
