/*
 * sepctl with a stand-in for the module: RINGS=N RECORDED=M many_rings record -g -p PID.
 *
 * It first takes M real samples of that process, with ptrace, and lays them out in the rings.
 * Another process then plays the CPUs: it stamps each ring's next sample and moves its head, every
 * millisecond. All else is the real collector, on a machine of N CPUs with 2 GB each.
 */
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "collect/driver/driver.h"
#include "collect/ring_budget.h"
#include "collect/source.h"
#include "reduce/stacks/peek.h"

#pragma GCC diagnostic ignored "-Wmissing-prototypes"
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */

enum { MOST_STACK = 64 << 10, FIRST_TID = 1 << 23 };

static struct driver driver;
static struct source *sampler;
static GPtrArray *recorded;
static uint32_t ring_bytes;
static int memory;
static uint8_t *rings;
static _Atomic bool *running;

void *__real_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset);
source_opener __real_side_band_open;

static uint32_t setting(const char *name)
{
	return g_ascii_strtoull(g_getenv(name), NULL, 10);
}

static struct sep_sample *take_sample(pid_t pid)
{
	static uint64_t words[64 + MOST_STACK / sizeof(uint64_t)];
	struct sep_sample *sample = (void *)words;
	struct sep_registers *registers = (void *)(sample + 1);
	uint64_t *stack = (void *)(registers + 1);
	struct user_regs_struct r;

	ptrace(PTRACE_INTERRUPT, pid, 0, 0);
	waitpid(pid, NULL, 0);
	if (ptrace(PTRACE_GETREGS, pid, 0, &r))
		g_error("the process has ended");
	*stack = peek_memory(pid, r.rsp, stack + 1, MOST_STACK) / sizeof(*stack);
	ptrace(PTRACE_CONT, pid, 0, 0);
	*registers = (struct sep_registers){ r.rax, r.rcx, r.rdx, r.rbx,    r.rsp,   r.rbp, r.rsi,
					     r.rdi, r.r8,  r.r9,  r.r10,    r.r11,   r.r12, r.r13,
					     r.r14, r.r15, r.rip, r.eflags, stack[1] };
	*sample = (struct sep_sample){
		.header = { (uint8_t *)(stack + 1 + *stack) - (uint8_t *)words, SEP_RECORD_SAMPLE,
			    .flags = SEP_SAMPLE_REGISTERS | SEP_SAMPLE_STACK_TOP |
				     SEP_SAMPLE_USER_STACK },
		.pid = pid,
		.ip = r.rip,
		.period = 3000000
	};
	return g_memdup2(sample, sample->header.size);
}

/* The last sample is padded to the ring's end, so that each lap finds the same layout. */
static void fill_ring(uint32_t cpu, uint32_t *next)
{
	uint8_t *at = rings + (size_t)cpu * ring_bytes, *end = at + ring_bytes;

	for (struct sep_sample *last = NULL;; ++*next) {
		const struct sep_sample *sample = recorded->pdata[*next % recorded->len];

		if (sample->header.size > end - at) {
			g_assert(last);
			last->header.size += end - at;
			return;
		}
		last = memcpy(at, sample, sample->header.size);
		last->tid = FIRST_TID + cpu;
		at += sample->header.size;
	}
}

/* Returns whether the reader is wanted. */
static bool overflow(uint32_t cpu, uint64_t now)
{
	struct sep_ring_control *control = driver_control(&driver, cpu);
	struct sep_sample *sample =
		(void *)(rings + (size_t)cpu * ring_bytes + control->head % ring_bytes);
	uint64_t used = control->head - __atomic_load_n(&control->tail, __ATOMIC_ACQUIRE);

	control->taken++;
	control->enabled_ns += MILLISECOND;
	if (used + sample->header.size > ring_bytes) {
		control->lost++;
		return false;
	}
	sample->time = now;
	__atomic_store_n(&control->head, control->head + sample->header.size, __ATOMIC_RELEASE);
	/* The module looks at the tail each time that it has written an eighth. */
	return used >= ring_bytes / 4 && control->head % (ring_bytes / 8) < sample->header.size;
}

static _Noreturn void play_cpus(void)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (uint64_t due = clock_now();; due += MILLISECOND) {
		struct timespec until = { due / SECOND, due % SECOND };
		bool wanted = false;

		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
		for (uint32_t cpu = 0; *running && cpu < driver.cpu_count; cpu++)
			wanted |= overflow(cpu, due);
		if (wanted)
			eventfd_write(driver.device, 1);
	}
}

static void *shared(size_t size, int fd)
{
	return __real_mmap(NULL, size, PROT_READ | PROT_WRITE,
			   MAP_SHARED | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
}

static struct source *open_sampler(struct collection *collection, GError **error)
{
	pid_t pid = *collection->plan->pids.items;

	recorded = g_ptr_array_new();
	ptrace(PTRACE_SEIZE, pid, 0, 0);
	for (; recorded->len < setting("RECORDED"); g_usleep(20))
		g_ptr_array_add(recorded, take_sample(pid));
	ptrace(PTRACE_INTERRUPT, pid, 0, 0);

	struct source *source = driver_sampler_open(collection, error);

	printf("%u\n", ring_bytes);
	fflush(stdout);
	return source;
}

/* Preparing takes seconds, in which a busy machine would fill the side-band. So it comes first. */
struct source *__wrap_side_band_open(struct collection *collection, GError **error)
{
	if (collection->plan->source == SOURCE_DRIVER &&
	    !(sampler = open_sampler(collection, error)))
		return NULL;
	return __real_side_band_open(collection, error);
}

struct source *__wrap_proven_open(struct collection *collection, enum source_choice choice,
				  GError **error)
{
	return sampler;
}

struct driver *__wrap_driver_open(GError **error)
{
	driver = (struct driver){ .device = eventfd(0, 0), .cpu_count = setting("RINGS") };
	driver.controls = shared((size_t)driver.cpu_count * SEP_CONTROL_BYTES, -1);
	array_resize(&driver.core_types, 1);
	running = shared(sizeof(*running), -1);
	return &driver;
}

bool __wrap_driver_assign(const struct driver *unused, const event_list *events, uint32_t frequency,
			  assignment_list *assignments, GError **error)
{
	array_push(assignments, (struct sep_assignment){ .frequency = frequency });
	return true;
}

bool __wrap_driver_claim(struct driver *unused, const struct sep_config *config,
			 const assignment_list *assignments, GError **error)
{
	ring_bytes = config->ring_bytes;
	memory = memfd_create("rings", 0);
	if (ftruncate(memory, (off_t)driver.cpu_count * ring_bytes))
		return fail_errno(error, "cannot make the rings");
	rings = shared((size_t)driver.cpu_count * ring_bytes, memory);
	for (uint32_t cpu = 0, next = 0; cpu < driver.cpu_count; cpu++)
		fill_ring(cpu, &next);
	if (!fork())
		play_cpus();
	return true;
}

bool __wrap_driver_command(struct driver *unused, enum sep_command command, GError **error)
{
	*running = command == SEP_CMD_RESUME;
	/* The module's pause waits for every handler. */
	g_usleep(*running ? 0 : 5000);
	return true;
}

bool __wrap_driver_check_sole_use(const struct driver *unused, const struct plan *plan,
				  GError **error)
{
	return true;
}

void __wrap_driver_close(struct driver *unused)
{
}

struct machine_size __wrap_machine_size_here(void)
{
	return (struct machine_size){ (uint64_t)setting("RINGS") << 31, setting("RINGS") };
}

/* The device gives each ring twice in a row, with all its pages in place. */
void *__wrap_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
	if (!rings || fd != driver.device)
		return __real_mmap(address, size, protection, flags, fd, offset);

	uint8_t *twice = __real_mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (size_t at = 0; at < size; at += ring_bytes)
		__real_mmap(twice + at, ring_bytes, protection, flags | MAP_FIXED | MAP_POPULATE,
			    memory, ((offset >> 32) - 1) * ring_bytes);
	return twice;
}

/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
