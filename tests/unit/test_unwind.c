/*
 * The unwinder against libdw's own, which shares none of its stepping code: real programs are
 * stopped at thousands of points, in runs of single steps that pass through prologues, epilogues
 * and stubs, and both must give the same frames. At each point the scan of the code is also held
 * against the tables.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail /* base/error.h has its own */
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "system/file.h"
#include "unwind/cfi.h"
#include "unwind/frame_scan.h"
#include "reduce/state.h"
#include "store/writer.h"

enum { STEPS_A_RUN = 25, STACK_BYTES = 256 << 10 };

struct subject {
	pid_t pid;
	char *maps;
	Dwfl *oracle;
	struct recording *recording;
	struct reducer *reducer;
	GHashTable *tables; /* a struct cfi for each path */
	GPtrArray *files;
	ARRAY(struct location) expected; /* with addresses for offsets; innermost first */
	unsigned points, whole, frames, with_table, scanned, scanned_wrongly;
};

static size_t read_memory(void *context, uint64_t address, uint8_t *bytes, size_t size)
{
	struct iovec here = { bytes, size }, there = { (void *)address, size };
	ssize_t got = process_vm_readv(((struct subject *)context)->pid, &here, 1, &there, 1, 0);

	return got < 0 ? 0 : got;
}

static void announce_mapping(struct subject *subject, const char *line)
{
	struct record record = { 1, RECORD_MAP, .pid = subject->pid, .tid = subject->pid };
	unsigned major, minor;
	uint64_t end;
	char rights[5];
	int name = 0;

	if (sscanf(line, "%lx-%lx %4s %lx %x:%x %lu %n", &record.map.start, &end, rights,
		   &record.map.offset, &major, &minor, &record.map.inode, &name) != 7 ||
	    rights[2] != 'x')
		return;
	record.name = line + name;
	record.map.size = end - record.map.start;
	record.map.device = makedev(major, minor);
	record.map.executable = true;
	reducer_add(subject->reducer, &record);
}

static void follow_mappings(struct subject *subject)
{
	static const Dwfl_Callbacks callbacks = { .find_elf = dwfl_linux_proc_find_elf,
						  .find_debuginfo = dwfl_build_id_find_debuginfo };
	g_autofree char *maps = file_text("/proc/%d/maps", subject->pid);
	g_auto(GStrv) lines = g_strsplit(maps, "\n", 0);
	g_autoptr(GString) code = g_string_new("");

	for (char **line = lines; *line; line++)
		if (strstr(*line, " r-xp "))
			g_string_append_printf(code, "%s\n", *line);
	if (subject->oracle && !g_strcmp0(code->str, subject->maps))
		return;
	g_free(subject->maps);
	subject->maps = g_strdup(code->str);
	for (char **line = lines; *line; line++)
		announce_mapping(subject, *line);
	reducer_flush(subject->reducer, UINT64_MAX);
	dwfl_end(subject->oracle);
	subject->oracle = dwfl_begin(&callbacks);
	assert_int_equal(dwfl_linux_proc_report(subject->oracle, subject->pid), 0);
	dwfl_report_end(subject->oracle, NULL, NULL);
	assert_int_equal(dwfl_linux_proc_attach(subject->oracle, subject->pid, true), 0);
}

static int expect_frame(Dwfl_Frame *frame, void *context)
{
	struct subject *subject = context;
	Dwarf_Addr address;
	bool is_activation;

	if (!dwfl_frame_pc(frame, &address, &is_activation))
		return DWARF_CB_ABORT;
	array_push(&subject->expected,
		   (struct location){ address, .flags = is_activation ? 0 : LOCATION_RETURN });
	return DWARF_CB_OK;
}

/* The rule from the tables, or NULL. */
static const struct cfi_rule *table_rule(struct subject *subject, uint64_t address)
{
	Dwfl_Module *module = dwfl_addrmodule(subject->oracle, address);
	const char *path = dwfl_module_info(module, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
	Dwarf_Addr bias;

	if (!path || !dwfl_module_getelf(module, &bias))
		return NULL;
	if (!g_hash_table_contains(subject->tables, path)) {
		struct elf_file *file = *path == '/' ? elf_file_open(path, NULL) : elf_file_vdso();

		g_ptr_array_add(subject->files, file);
		g_hash_table_insert(subject->tables, g_strdup(path), cfi_open(file));
	}

	const struct cfi_rule *rule =
		cfi_rule_at(g_hash_table_lookup(subject->tables, path), address - bias);

	return rule->kind == CFI_NONE ? NULL : rule;
}

static void check_scan(struct subject *subject, const struct user_regs_struct *user,
		       const struct sample_record *sample)
{
	struct code_source code = { read_memory, subject };
	struct cfi_stack stack = { user->rsp, sample->stack_size, sample->stack };
	struct cfi_frame frame = { { [CFI_SP] = user->rsp, [CFI_BP] = user->rbp },
				   1 << CFI_SP | 1 << CFI_BP };
	struct scanned_frame scanned = frame_scan(&code, user->rip, false);

	subject->with_table++;
	if (scanned.rule.kind == CFI_NONE)
		return;
	subject->scanned++;
	if (cfi_step(&scanned.rule, &stack, &frame) != CFI_STEPPED ||
	    frame.registers[CFI_IP] != subject->expected.items[1].offset) {
		print_message("the scan is wrong at %#llx\n", user->rip);
		subject->scanned_wrongly++;
	}
}

static bool is_marker(const struct recording *recording, uint32_t location)
{
	return recording->modules.items[recording->locations.items[location].module].kind ==
	       MODULE_CUT;
}

static void check_point(struct subject *subject)
{
	static uint8_t stack[STACK_BYTES];
	struct user_regs_struct user;

	assert_int_equal(ptrace(PTRACE_GETREGS, subject->pid, NULL, &user), 0);

	uint64_t registers[X86_REGISTERS] = { user.rax, user.rcx, user.rdx, user.rbx, user.rsp,
					      user.rbp, user.rsi, user.rdi, user.r8,  user.r9,
					      user.r10, user.r11, user.r12, user.r13, user.r14,
					      user.r15, user.rip };
	struct record record = { clock_now(),
				 RECORD_SAMPLE,
				 0,
				 subject->pid,
				 subject->pid,
				 .sample = { user.rip, 1, 0, SAMPLE_STACK_WANTED, registers,
					     registers, stack,
					     read_memory(subject, user.rsp, stack, STACK_BYTES) } };
	struct task *task = tasks_get(&subject->reducer->tasks, subject->pid, subject->pid);
	const struct recording *recording = subject->recording;
	uint32_t row = reducer_sample(subject->reducer, task, &record).stack, outermost = 0;

	subject->points++;
	for (uint32_t at = row; at; at = recording->calls.items[at].caller)
		outermost = recording->calls.items[at].location;
	subject->whole += !is_marker(recording, outermost);

	subject->expected.count = 0;
	dwfl_getthread_frames(subject->oracle, subject->pid, expect_frame, subject);
	/* Out of code with no table libdw guesses, so the comparison ends there. */
	for (uint32_t i = 0; i < subject->expected.count; i++) {
		const struct location *frame = &subject->expected.items[i];
		const struct cfi_rule *rule = table_rule(subject, frame->offset - frame->flags);

		if (i) {
			const struct call call = recording->calls.items[row];
			uint32_t wanted = locate_code(&subject->reducer->locator, task->program,
						      frame->offset, frame->flags);

			if (is_marker(recording, call.location))
				return;
			if (call.location != wanted)
				print_error("frame %u differs at %#llx in\n%s\n", i, user.rip,
					    subject->maps);
			assert_int_equal(call.location, wanted);
			subject->frames++;
			row = call.caller;
		}
		if (!rule)
			return;
		if (!i && subject->expected.count > 1)
			check_scan(subject, &user, &record.sample);
		if (rule->kind == CFI_OUTERMOST)
			assert_int_equal(row, 0);
	}
}

static bool resume(struct subject *subject, int request, unsigned microseconds)
{
	int status;

	ptrace(request, subject->pid, NULL, NULL);
	if (microseconds) {
		usleep(microseconds);
		kill(subject->pid, SIGSTOP);
	}
	assert_int_equal(waitpid(subject->pid, &status, 0), subject->pid);
	return WIFSTOPPED(status);
}

static pid_t launch(const char *const *command)
{
	pid_t pid = fork();

	if (!pid) {
		dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
		ptrace(PTRACE_TRACEME, 0, NULL, NULL);
		execvp(command[0], (char *const *)command);
		_exit(127);
	}
	assert_int_equal(waitpid(pid, NULL, 0), pid);
	ptrace(PTRACE_SETOPTIONS, pid, NULL, PTRACE_O_EXITKILL);
	return pid;
}

static void check_program(const char *const *command, unsigned points, unsigned microseconds)
{
	g_autoptr(recording_t) recording = recording_new();
	struct subject subject = {
		launch(command),
		.recording = recording,
		.reducer = reducer_new(recording, clock_now(), true),
		.tables = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
						(GDestroyNotify)cfi_close),
		.files = g_ptr_array_new_with_free_func((GDestroyNotify)elf_file_close),
	};
	bool alive = true;

	while (alive && subject.points < points) {
		follow_mappings(&subject);
		for (unsigned i = 0; alive && i < STEPS_A_RUN; i++) {
			check_point(&subject);
			alive = resume(&subject, PTRACE_SINGLESTEP, 0);
		}
		alive = alive && resume(&subject, PTRACE_CONT, microseconds);
	}
	if (alive) {
		kill(subject.pid, SIGKILL);
		waitpid(subject.pid, NULL, 0);
	}
	print_message("%s: %u points, %u whole, %u frames agree; the scan agrees at %u of %u\n",
		      command[0], subject.points, subject.whole, subject.frames,
		      subject.scanned - subject.scanned_wrongly, subject.with_table);
	assert_true(subject.points >= points / 4 && subject.frames > 2 * subject.points);
	assert_true(subject.whole >= subject.points * 0.99);
	assert_true(subject.scanned >= subject.with_table * 0.4);
	assert_true(subject.scanned_wrongly <= subject.scanned / 100);

	dwfl_end(subject.oracle);
	reducer_free(subject.reducer);
	g_hash_table_unref(subject.tables);
	g_ptr_array_unref(subject.files);
	array_free(&subject.expected);
	g_free(subject.maps);
}

static void python(void **state)
{
	static const char script[] =
		"import ast, hashlib, json, time, zlib\n"
		"text = open(ast.__file__).read()[:8000].rsplit('\\ndef ', 1)[0]\n"
		"while True:\n"
		"    dump = json.dumps(ast.dump(ast.parse(text))).encode()\n"
		"    hashlib.sha1(zlib.compress(dump) * 99).digest()\n"
		"    [time.time() for _ in range(2000)]\n";

	check_program((const char *[]){ "/usr/bin/python3", "-c", script, NULL }, 4000, 1500);
}

static void compiler(void **state)
{
	g_autofree char *path = NULL;

	assert_true(
		g_spawn_command_line_sync("g++ -print-prog-name=cc1plus", &path, NULL, NULL, NULL));
	check_program((const char *[]){ g_strchomp(path), "-quiet", "-D_GNU_SOURCE", "-imultiarch",
					"x86_64-linux-gnu", "-include", "bits/stdc++.h",
					"/dev/null", "-o", "/dev/null", NULL },
		      3000, 2000);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(python), cmocka_unit_test(compiler) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
