/* Allocates where a profiler can do harm. The first argument chooses a scene. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "keep.h"

void *__libc_malloc(size_t size);
void __libc_free(void *block);

SITE void brief(void)
{
	free(KEEP(malloc(24)));
}

/* Several times what a ring holds. */
static void churn(void)
{
	for (int i = 0; i < 300000; i++)
		brief();
}

static void *plugin_function(const char *path, int flags, const char *name)
{
	return dlsym(dlopen(path, RTLD_NOW | flags), name);
}

/* From here on only read, write and exit are allowed. */
static void become_strict(void)
{
	if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT))
		abort();
}

/* The plugin's first allocation, and the thread's, come after the filter. */
static void *run_strictly(void *plugin_make)
{
	become_strict();
	((void (*)(void))plugin_make)();
	churn();
	write(STDOUT_FILENO, "alive\n", 6);
	syscall(SYS_exit, 0);
	return NULL;
}

static void strict(char **arguments)
{
	run_strictly(plugin_function(arguments[0], 0, "plugin_make"));
}

static void strict_thread(char **arguments)
{
	pthread_t thread;

	pthread_create(&thread, NULL, run_strictly,
		       plugin_function(arguments[0], 0, "plugin_make"));
	pthread_join(thread, NULL);
}

static void forbid(int number)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { .len = sizeof(rules) / sizeof(*rules), .filter = rules };

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter))
		abort();
}

static void filtered_family(char **arguments)
{
	int status;

	forbid(SYS_open);
	forbid(SYS_readlink);
	forbid(SYS_fcntl);
	if (!fork()) {
		brief();
		execv(arguments[0], arguments);
	}
	wait(&status);
	brief();
	printf("%d\n", status);
}

static char small_stack[1 << 16];

static void on_signal(int number)
{
	brief();
	KEEP(NULL);
}

static void print_stack_used(void)
{
	size_t untouched = 0;

	while (small_stack[untouched] == 'x')
		untouched++;
	printf("%zu\n", sizeof(small_stack) - untouched);
}

/* Prints how much stack the first allocation takes in a coroutine, and in a signal's handler. */
static void stacks(char **arguments)
{
	static ucontext_t home, coroutine;
	stack_t stack = { .ss_sp = small_stack, .ss_size = sizeof(small_stack) };

	free(KEEP(malloc(24)));
	memset(small_stack, 'x', sizeof(small_stack));
	getcontext(&coroutine);
	coroutine.uc_stack = stack;
	coroutine.uc_link = &home;
	makecontext(&coroutine, plugin_function(arguments[0], 0, "plugin_make"), 0);
	swapcontext(&home, &coroutine);
	print_stack_used();
	memset(small_stack, 'x', sizeof(small_stack));
	sigaltstack(&stack, NULL);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = on_signal, .sa_flags = SA_ONSTACK },
		  NULL);
	raise(SIGUSR1);
	print_stack_used();
}

SITE void *host_make(void)
{
	return KEEP(malloc(2000));
}

static void deepbind(char **arguments)
{
	void (*make)(void) = plugin_function(arguments[0], RTLD_DEEPBIND, "plugin_make");
	void (*release)(void *) = plugin_function(arguments[0], RTLD_DEEPBIND, "plugin_release");

	make();
	for (int i = 0; arguments[1] && i < 500; i++)
		release(host_make());
}

SITE void direct(char **arguments)
{
	void *(*found)(size_t) = plugin_function("libc.so.6", 0, "malloc");

	free(KEEP(__libc_malloc(100)));
	free(KEEP(found(20)));
	__libc_free(host_make());
	KEEP(NULL);
}

static void namespace(char **arguments)
{
	((void (*)(void))dlsym(dlmopen(LM_ID_NEWLM, arguments[0], RTLD_NOW), "plugin_make"))();
}

/* Prints the environment, and the auxiliary vector's page size as found past its end. */
static void show(char **arguments)
{
	char **at = environ;

	brief();
	while (*at)
		puts(*at++);
	for (long *pair = (long *)(at + 1); *pair; pair += 2)
		if (*pair == 6)
			printf("%ld\n", pair[1]);
	fflush(stdout);
}

static void start_by_vfork(char **words)
{
	if (!vfork()) {
		execve("hazards", words, NULL);
		_exit(1);
	}
}

/* Shows this program's environment, as started in each way. */
static void launches(char **arguments)
{
	char *words[] = { "hazards", "show", NULL };
	FILE *output;

	system("./hazards show");
	output = popen("./hazards show", "r");
	for (int letter; (letter = getc(output)) != EOF;)
		putchar(letter);
	pclose(output);
	show(NULL);
	for (int way = 0; way < 5; way++) {
		if (way == 0)
			posix_spawn(NULL, "hazards", NULL, NULL, words, environ);
		else if (way == 1)
			start_by_vfork(words);
		else if (way == 2 && !fork())
			execle("hazards", "hazards", "show", NULL,
			       (char *[]){ "LD_PRELOAD=", NULL });
		else if (way == 3 && !fork())
			fexecve(fileno(fopen("hazards", "re")), words, environ);
		else if (way == 4 && !fork())
			setenv("PATH", "/absent:", 1), execvp("hazards", words);
		wait(NULL);
	}
}

static int hold_loader(struct dl_phdr_info *file, size_t size, void *barrier)
{
	pthread_barrier_wait(barrier);
	pause();
	return 1;
}

static void *list_files(void *barrier)
{
	dl_iterate_phdr(hold_loader, barrier);
	return NULL;
}

/* The child inherits the dynamic linker's lock, held by a thread that it does not have. */
static void fork_under_lock(char **arguments)
{
	pthread_barrier_t barrier;
	pthread_t thread;

	pthread_barrier_init(&barrier, NULL, 2);
	pthread_create(&thread, NULL, list_files, &barrier);
	pthread_barrier_wait(&barrier);
	if (!fork()) {
		alarm(20);
		brief();
	}
	wait(NULL);
	_exit(0);
}

static void bare_exec(char **arguments)
{
	long result = SYS_execve;

	__asm__ volatile("syscall"
			 : "+a"(result)
			 : "D"(arguments[0]), "S"(arguments), "d"(environ)
			 : "rcx", "r11", "memory");
}

static void endless(char **arguments)
{
	printf("%d\n", getpid());
	fflush(stdout);
	for (;;)
		brief();
}

static void *spawn_with_many_variables(void *unused)
{
	static char *variables[20001];
	char *words[] = { "hazards", "show", NULL };

	for (int i = 0; i < 20000; i++)
		asprintf(&variables[i], "A%d=1", i);
	for (int way = 0; way < 4; way++) {
		if (way % 2)
			posix_spawn(NULL, "hazards", NULL, NULL, words, variables);
		else if (!vfork())
			_exit(execve("hazards", words, variables));
		wait(NULL);
	}
	return NULL;
}

static void many_variables(char **arguments)
{
	pthread_attr_t small;
	pthread_t thread;

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 1 << 16);
	pthread_create(&thread, &small, spawn_with_many_variables, NULL);
	pthread_join(thread, NULL);
}

static void *run_shell(void *unused)
{
	system("echo >&9; exec sleep 100");
	return NULL;
}

static void cancelled_shell(char **arguments)
{
	pthread_t thread;
	int began[2];

	pipe(began);
	dup2(began[1], 9);
	pthread_create(&thread, NULL, run_shell, NULL);
	read(began[0], &(char){ 0 }, 1);
	pthread_cancel(thread);
	pthread_join(thread, NULL);
	show(NULL);
}

int main(int argc, char **argv)
{
#define SCENE(name)                  \
	if (!strcmp(argv[1], #name)) \
	name(argv + 2)
	SCENE(strict);
	SCENE(strict_thread);
	SCENE(filtered_family);
	SCENE(stacks);
	SCENE(deepbind);
	SCENE(direct);
	SCENE(namespace);
	SCENE(show);
	SCENE(launches);
	SCENE(fork_under_lock);
	SCENE(bare_exec);
	SCENE(endless);
	SCENE(many_variables);
	SCENE(cancelled_shell);
	return 0;
}
