/* host guest|trap|yield|calls ROUNDS: what else goes on in a machine while it is sampled. */
#include <fcntl.h>
#include <linux/kvm.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "client.h"

/* Each of the last two loops makes a system call a round, and has branches of its own. */
void known_spin(long rounds), known_parent(long rounds), known_child(long rounds);
#define YIELDING(name)                                     \
	name ":	mov $24, %eax\n syscall\n mov $10, %ecx\n" \
	     "1:	loop 1b\n dec %rdi\n jnz " name "\n ret\n"
__asm__("known_spin:	dec %rdi\n jnz known_spin\n ret\n"
	".type known_spin, @function\n .size known_spin, . - known_spin\n" YIELDING("known_parent")
		YIELDING("known_child") "known_end:\n");

/* Two system calls a round, each with its own word on top of the stack. */
void known_calls(long rounds);
__asm__("known_calls:	push $1\n mov $39, %eax\n syscall\n"
	"known_first:	pop %rax\n push $2\n mov $39, %eax\n syscall\n"
	"known_second:	pop %rax\n dec %rdi\n jnz known_calls\n ret\n");

/* A short sleep can be over before the task has been switched out. */
static void leave_cpu(void)
{
	struct rusage before, after;

	getrusage(RUSAGE_THREAD, &before);
	do
		usleep(1000);
	while (!getrusage(RUSAGE_THREAD, &after) && after.ru_nvcsw == before.ru_nvcsw);
}

/* The lab's processor refuses each entry, but only after KVM has done all that leads up to it. */
static void enter_guest(long times)
{
	int kvm = open("/dev/kvm", O_RDWR), machine = ioctl(kvm, KVM_CREATE_VM, 0);
	int cpu = ioctl(machine, KVM_CREATE_VCPU, 0);
	struct kvm_run *run = mmap(NULL, sizeof(*run), PROT_READ, MAP_SHARED, cpu, 0);
	static char memory[1 << 20] __attribute__((aligned(4096)));
	struct kvm_userspace_memory_region region = { .memory_size = sizeof(memory),
						      .userspace_addr = (uintptr_t)memory };

	must(run != MAP_FAILED && !ioctl(machine, KVM_SET_USER_MEMORY_REGION, &region));
	while (times--) {
		must(!ioctl(cpu, KVM_RUN, 0) && run->exit_reason == KVM_EXIT_FAIL_ENTRY);
		leave_cpu();
		known_spin(100000);
	}
}

static void on_trap(int signal, siginfo_t *info, void *context)
{
	((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] &= ~0x100;
}

int main(int argc, char **argv)
{
	long rounds = argc == 3 ? strtol(argv[2], NULL, 10) : 0;

	must(rounds);
	if (!strcmp(argv[1], "guest")) {
		enter_guest(rounds);
	} else if (!strcmp(argv[1], "trap")) {
		sigaction(SIGTRAP,
			  &(struct sigaction){ .sa_sigaction = on_trap, .sa_flags = SA_SIGINFO },
			  NULL);
		__asm__ volatile("pushf\n orl $0x100, (%rsp)\n popf\n nop\n nop");
		known_spin(rounds);
	} else if (!strcmp(argv[1], "yield")) {
		(fork() ? known_parent : known_child)(rounds);
		wait(NULL);
	} else {
		known_calls(rounds);
	}
	return 0;
}
