/* The plugin's entry point, and the four instructions that it answers in QEMU's place. */
#include <stdlib.h>
#include <string.h>

#include "pmu.h"

#define EXPORTED __attribute__((visibility("default")))

/* The byte after 0x0F. */
enum opcode { OP_WRMSR = 0x30, OP_RDMSR = 0x32, OP_RDPMC = 0x33, OP_CPUID = 0xa2 };
enum { OPCODE_SIZE = 2, BREAKPOINT = 0xcc, CR4_USER_RDPMC = 8 };
enum { PAUSES_PER_SLEEP = 16, SLEEP_MICROSECONDS = 100 };

struct site {
	enum opcode opcode;
	unsigned int position; /* in its block, from 1 */
	bool kernel;
};

EXPORTED int qemu_plugin_version = 1;
EXPORTED int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv);

struct pmu pmus[MAX_CPUS];
int pmu_count;

static void emulate_cpuid(const struct pmu *pmu)
{
	uint64_t *general = pmu->vcpu.registers->general;
	uint32_t leaf[4];

	vcpu_cpuid(&pmu->vcpu, general[RAX], general[RCX], leaf);
	if (model->vendor == VENDOR_INTEL)
		intel_cpuid(pmu, general[RAX], general[RCX], leaf);
	else
		amd_cpuid(pmu, general[RAX], leaf);
	extensions_cpuid(general[RAX], general[RCX], leaf);
	general[RAX] = leaf[0];
	general[RBX] = leaf[1];
	general[RCX] = leaf[2];
	general[RDX] = leaf[3];
}

static bool emulate_access(struct pmu *pmu, enum opcode opcode)
{
	uint64_t *general = pmu->vcpu.registers->general;
	uint64_t value;

	pmu->nmi.cost.accesses++;
	if (opcode == OP_WRMSR)
		return msr_write(pmu, general[RCX], general[RDX] << 32 | (uint32_t)general[RAX]);
	if (!(opcode == OP_RDMSR ? msr_read : msr_read_counter)(pmu, general[RCX], &value))
		return false;
	general[RAX] = (uint32_t)value;
	general[RDX] = value >> 32;
	return true;
}

/* QEMU itself raises the fault for an instruction that user mode may not use. */
static bool is_ours(const struct pmu *pmu, const struct site *site)
{
	if (site->opcode == OP_CPUID)
		return true;
	if (site->opcode == OP_RDPMC)
		return site->kernel || vcpu_cr4(&pmu->vcpu) & BIT(CR4_USER_RDPMC);
	return site->kernel && msr_is_ours(pmu, pmu->vcpu.registers->general[RCX]);
}

static void on_site(unsigned int cpu, void *data)
{
	struct pmu *pmu = &pmus[cpu];
	const struct site *site = data;

	if (!is_ours(pmu, site))
		return;
	vcpu_rewind(&pmu->vcpu, __builtin_return_address(0));
	execute_settle(pmu, site->position);
	if (site->opcode == OP_CPUID)
		emulate_cpuid(pmu);
	else if (!emulate_access(pmu, site->opcode))
		vcpu_fault(&pmu->vcpu);
	pmu->vcpu.registers->ip += OPCODE_SIZE;
	vcpu_restart(&pmu->vcpu);
}

static bool is_site(const void *insn)
{
	const uint8_t *code = qemu_plugin_insn_data(insn);

	return qemu_plugin_insn_size(insn) == OPCODE_SIZE && code[0] == 0x0f &&
	       (code[1] == OP_WRMSR || code[1] == OP_RDMSR || code[1] == OP_RDPMC ||
		code[1] == OP_CPUID);
}

/* A spinning CPU waits for another, which a busy host may not be running: make room for it. */
static void on_pause(unsigned int cpu, void *unused)
{
	static __thread unsigned int pauses;

	if (++pauses % PAUSES_PER_SLEEP == 0)
		g_usleep(SLEEP_MICROSECONDS);
}

static void watch_for_pause(void *tb)
{
	for (size_t i = 0; i < qemu_plugin_tb_n_insns(tb); i++) {
		void *insn = qemu_plugin_tb_get_insn(tb, i);

		if (qemu_plugin_insn_size(insn) == 2 &&
		    !memcmp(qemu_plugin_insn_data(insn), "\xf3\x90", 2))
			qemu_plugin_register_vcpu_insn_exec_cb(insn, on_pause, 0, NULL);
	}
}

static void on_breakpoint(unsigned int cpu, void *address)
{
	struct vcpu vcpu = vcpu_current();
	uint8_t code;

	if (!vcpu_read(&vcpu, (uintptr_t)address, &code, 1) || code == BREAKPOINT)
		return;
	machine_retranslate(&vcpu);
	vcpu_restart(&vcpu);
}

/*
 * Linux patches its own code behind a breakpoint. If one CPU removes that while another is
 * translating it, QEMU keeps the translation for good, so each is checked before it runs.
 */
static void watch_for_breakpoint(void *tb)
{
	void *last = qemu_plugin_tb_get_insn(tb, qemu_plugin_tb_n_insns(tb) - 1);
	uint64_t address = qemu_plugin_insn_vaddr(last);

	if ((int64_t)address < 0 && qemu_plugin_insn_size(last) == 1 &&
	    *qemu_plugin_insn_data(last) == BREAKPOINT)
		qemu_plugin_register_vcpu_tb_exec_cb(tb, on_breakpoint, 0,
						     GSIZE_TO_POINTER(address));
}

static void on_translate(uint64_t id, void *tb)
{
	watch_for_pause(tb);
	watch_for_breakpoint(tb);
	if (model->vendor == VENDOR_NONE)
		return;
	struct block *block = block_decode(tb);

	qemu_plugin_register_vcpu_tb_exec_cb(tb, execute_block, 0, block);
	privileged_watch(tb);
	for (unsigned int i = 0; i < block->length; i++) {
		const uint8_t *signals = block->code[i].signals;
		void *insn = qemu_plugin_tb_get_insn(tb, i);

		if (is_site(insn)) {
			struct site site = { qemu_plugin_insn_data(insn)[1], i + 1, block->kernel };

			qemu_plugin_register_vcpu_insn_exec_cb(insn, on_site, 0,
							       g_memdup2(&site, sizeof(site)));
		} else if (settings.detail && (signals[LOADS] || signals[STORES]) &&
			   block->code[i].branch != BRANCH_FAR) {
			qemu_plugin_register_vcpu_mem_cb(insn, caches_access, 0, LOADS_AND_STORES,
							 &block->code[i]);
		}
	}
}

/* All CPUs are stopped while translations are flushed. */
static void on_flush(uint64_t id)
{
	for (int i = 0; i < pmu_count; i++)
		vcpu_drop_access_callbacks(&pmus[i].vcpu);
}

static bool leaks_to_sibling(const struct pmu *pmu)
{
	uint32_t topology[4];

	vcpu_cpuid(&pmu->vcpu, 0xb, 0, topology);
	return model->pebs_format == 2 && !model->round_periods && !model->one_pebs_counter &&
	       topology[1] == 2;
}

static void create_pmu(struct pmu *pmu, int index)
{
	pmu->index = index;
	pmu->core = model_core(index);
	pmu->sibling = leaks_to_sibling(pmu) ? &pmus[index ^ 1] : NULL;
	pmu->msrs = g_hash_table_new(NULL, NULL);
	pmu->predictor = predictor_new();
	pmu->caches = caches_new();
	pmu->random = g_rand_new_with_seed(index);
	log_init(&pmu->log);
	if (model->vendor == VENDOR_INTEL)
		intel_define_msrs(pmu);
	else
		amd_define_msrs(pmu);
	extensions_define_msrs(pmu);
}

/* At power-on, and on waking from suspend to RAM. */
static void on_reset(void *unused)
{
	while (pmu_count < MAX_CPUS && vcpu_attach(&pmus[pmu_count].vcpu, pmu_count)) {
		create_pmu(&pmus[pmu_count], pmu_count);
		pmu_count++;
	}
	for (struct pmu *pmu = pmus; pmu < pmus + pmu_count; pmu++) {
		pmu->r = (struct registers){
			.global_ctrl = pmu->core->general,
			.lbr_depth = model->lbr_depth,
			.lvtpc = LVT_MASKED,
			.extended_lvt = { LVT_MASKED, LVT_MASKED, LVT_MASKED, LVT_MASKED },
		};
		execute_reset(pmu);
	}
}

/* Takes model=NAME and control=SOCKET, in that order. */
int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv)
{
	if (argc != 2 || !g_str_has_prefix(argv[0], "model=") ||
	    !g_str_has_prefix(argv[1], "control="))
		return -1;
	model = model_find(argv[0] + strlen("model="));
	if (!model)
		return -1;
	control_start((int)strtol(argv[1] + strlen("control="), NULL, 10));
	qemu_plugin_register_vcpu_tb_trans_cb(id, on_translate);
	if (model->vendor == VENDOR_NONE)
		return 0;
	interrupt_install();
	machine_on_reset(on_reset);
	qemu_plugin_register_flush_cb(id, on_flush);
	return 0;
}
