/* bpf NAME FIFO: loads a BPF program, waits for FIFO if that is given, and runs the program. */
#include <err.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { STEPS = 4000, RUNS = 10000 };

static struct bpf_insn program[STEPS];
static union bpf_attr load, run;
static char packet[64];

int main(int argc, char **argv)
{
	for (int i = 0; i < STEPS; i++)
		program[i] = (struct bpf_insn){ BPF_ALU64 | (i ? BPF_ADD : BPF_MOV), .imm = i };
	program[STEPS - 1] = (struct bpf_insn){ BPF_JMP | BPF_EXIT };
	load.prog_type = BPF_PROG_TYPE_SOCKET_FILTER;
	load.insns = (unsigned long)program;
	load.insn_cnt = STEPS;
	load.license = (unsigned long)"GPL";
	strncpy(load.prog_name, argv[1], sizeof(load.prog_name) - 1);

	int fd = (int)syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof(load));

	if (fd < 0)
		err(1, "loading");
	if (argc > 2 && read(open(argv[2], O_RDONLY), packet, 1) < 0)
		err(1, "waiting");
	run.test.prog_fd = fd;
	run.test.data_in = (unsigned long)packet;
	run.test.data_size_in = sizeof(packet);
	run.test.repeat = RUNS;
	if (syscall(SYS_bpf, BPF_PROG_TEST_RUN, &run, sizeof(run)))
		err(1, "running");
	return 0;
}
