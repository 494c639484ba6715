/* hash NAME: has the kernel hash zeros for a while. */
#include <err.h>
#include <linux/if_alg.h>
#include <string.h>
#include <sys/socket.h>

static char zeros[1 << 16];

int main(int argc, char **argv)
{
	struct sockaddr_alg address = { AF_ALG, "hash" };
	int family = socket(AF_ALG, SOCK_SEQPACKET, 0);

	strncpy((char *)address.salg_name, argv[1], sizeof(address.salg_name) - 1);
	if (bind(family, (struct sockaddr *)&address, sizeof(address)))
		err(1, "choosing %s", argv[1]);

	int hash = accept(family, NULL, NULL);

	for (int i = 0; i < 16; i++)
		if (send(hash, zeros, sizeof(zeros), MSG_MORE) < 0)
			err(1, "hashing");
	return 0;
}
