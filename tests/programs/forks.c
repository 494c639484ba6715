/* forks COUNT MAPPINGS together|"one by one": a server with many mappings, and idle children. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	int ends[2];
	char nothing;

	if (argc != 4 || pipe(ends))
		return 2;

	int together = !strcmp(argv[3], "together");

	/* Neighbours differ, or the kernel would join them. */
	for (long i = strtol(argv[2], NULL, 10); i--;)
		(void)mmap(0, 4096, PROT_EXEC | i % 2 * PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1,
			   0);
	while (clock() < CLOCKS_PER_SEC / 50)
		;
	for (long left = strtol(argv[1], NULL, 10); left--;) {
		if (!fork()) {
			close(ends[1]);
			_exit(together && read(ends[0], &nothing, 1));
		}
		if (!together)
			wait(NULL);
	}
	close(ends[1]);
	while (wait(NULL) > 0)
		;
	return 0;
}
