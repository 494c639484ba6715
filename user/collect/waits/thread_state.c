#include "collect/procfs.h"
#include "collect/waits/thread_state.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/clock.h"
#include "system/cpus.h"
#include "system/file.h"
#include "system/rights.h"

enum { MOST_STACK_BYTES = 64 << 10 };

static const char *const system_calls[] = {
#include "system_calls.inc"
};

static bool read_state(struct record *record)
{
	struct task_status status;

	if (!procfs_read_status(record->pid, record->tid, &status))
		return false;
	record->cpu = status.cpu;
	if (status.state == 'R')
		record->sample.flags = SAMPLE_PREEMPTED;
	else if (status.state == 'Z' || status.state == 'X')
		record->sample.flags = SAMPLE_ZOMBIE;
	return true;
}

/* "NUMBER [SIX ARGUMENTS] SP IP", with -1 outside a system call; or "running". */
static bool read_call(struct record *record, uint64_t *registers)
{
	g_autofree char *text = file_text("/proc/%u/task/%u/syscall", record->pid, record->tid);
	g_auto(GStrv) fields = text ? g_strsplit(text, " ", -1) : NULL;
	unsigned count = fields ? g_strv_length(fields) : 0;

	if (count < 3)
		return false;
	registers[X86_SP] = strtoull(fields[count - 2], NULL, 16);
	registers[X86_IP] = strtoull(fields[count - 1], NULL, 16);

	uint64_t number = strtoull(fields[0], NULL, 10);

	/* A kernel thread has no user address, and a 32-bit program has other numbers. */
	if (registers[X86_SP] > UINT32_MAX && number < G_N_ELEMENTS(system_calls))
		record->name = system_calls[number];
	return registers[X86_IP];
}

static uint32_t read_stack(const struct record *record, uint64_t sp, uint8_t *stack)
{
	g_autofree char *path = g_strdup_printf("/proc/%u/task/%u/mem", record->pid, record->tid);
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t got = fd < 0 ? 0 : pread(fd, stack, MOST_STACK_BYTES, sp);

	return MAX(got, 0);
}

void thread_look(struct reducer *reducer, uint32_t pid, uint32_t tid)
{
	AS_ROOT;
	struct record record = { .type = RECORD_WAIT_SEEN, .pid = pid, .tid = tid };
	struct sample_record *sample = &record.sample;
	uint64_t registers[X86_REGISTERS] = { 0 };
	uint8_t stack[MOST_STACK_BYTES];

	sample->weight = clock_now();
	if (!read_state(&record))
		return;
	if (!sample->flags && read_call(&record, registers)) {
		sample->ip = registers[X86_IP];
		sample->user_registers = registers;
		sample->stack = stack;
		sample->stack_size = read_stack(&record, registers[X86_SP], stack);
		sample->flags = SAMPLE_STACK_WANTED |
				(sample->stack_size == sizeof(stack) ? SAMPLE_USER_CHAIN_CUT : 0);
	}
	record.time = clock_now();
	reducer_add(reducer, &record);
}
