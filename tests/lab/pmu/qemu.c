/* Every use of QEMU's internals. Debian's unpatched 7.2 binary exports all of these symbols. */
#include <glib.h>
#include <string.h>

#include "qemu.h"

extern __thread void *current_cpu;
void *qemu_get_cpu(int index);
int x86_cpu_gdb_read_register(void *cpu, GByteArray *out, int n);
int x86_cpu_gdb_write_register(void *cpu, uint8_t *in, int n);
uint32_t cpu_cc_compute_all(void *env, int op);
uint64_t cpu_get_tsc(void *env);
void cpu_load_eflags(void *env, int flags, int mask);
void cpu_x86_update_cr3(void *env, uint64_t value);
void cpu_x86_update_cr4(void *env, uint32_t value);
void cpu_x86_cpuid(void *env, uint32_t leaf, uint32_t subleaf, uint32_t *eax, uint32_t *ebx,
		   uint32_t *ecx, uint32_t *edx);
int cpu_memory_rw_debug(void *cpu, uint64_t address, void *data, size_t size, bool write);
void cpu_physical_memory_rw(uint64_t address, void *data, uint64_t size, bool write);
uint64_t cpu_get_phys_page_debug(void *cpu, uint64_t address);
uint32_t curr_cflags(void *cpu);
void cpu_interrupt(void *cpu, int mask);
void qemu_mutex_lock_iothread_impl(const char *file, int line);
void qemu_mutex_unlock_iothread(void);
bool cpu_restore_state(void *cpu, uintptr_t host_pc);
_Noreturn void cpu_loop_exit_noexc(void *cpu);
_Noreturn void raise_exception_err_ra(void *env, int vector, int error, uintptr_t host_pc);
void qemu_plugin_disable_mem_helpers(void *cpu);
void qemu_register_reset(void (*callback)(void *), void *data);
void tb_flush(void *cpu);
void async_safe_run_on_cpu(void *cpu, void (*work)(void *cpu), uint64_t data);
void *get_system_memory(void);
void memory_region_init_io(void *region, void *owner, const void *ops, void *data, const char *name,
			   uint64_t size);
void memory_region_add_subregion_overlap(void *parent, uint64_t offset, void *region, int priority);

enum { GDB_RAX = 0, GDB_CR4 = 30, GDB_XMM0 = 49 };
enum { INTERRUPT_NMI = 0x200, VECTOR_GP = 13, APIC_PRIORITY = 0x1000 };
enum { ONE_INSTRUCTION_UNCHAINED = 0x201 };
enum { ROOM_FOR_ANY_STRUCTURE = 4096 };

/* How CPUX86State begins. Arithmetic flags are kept as the last operation and its operands. */
struct env {
	struct vcpu_registers registers;
	uint64_t other_flags;
	uint64_t operands[3];
	uint32_t operation;
	int32_t direction;
};

static void read_register(const struct vcpu *vcpu, int number, void *value, size_t size)
{
	g_autoptr(GByteArray) bytes = g_byte_array_new();

	x86_cpu_gdb_read_register(vcpu->state, bytes, number);
	memset(value, 0, size);
	memcpy(value, bytes->data, MIN(size, bytes->len));
}

/* The registers are somewhere in the CPU's state: plant a value in RAX and look for it. */
static struct vcpu_registers *find_registers(const struct vcpu *vcpu)
{
	uint64_t planted = 0x5e9a11ed;
	uint64_t *word = vcpu->state;
	uint64_t saved;

	read_register(vcpu, GDB_RAX, &saved, sizeof(saved));
	x86_cpu_gdb_write_register(vcpu->state, (uint8_t *)&planted, GDB_RAX);
	while (*word != planted)
		word++;
	*word = saved;
	return (struct vcpu_registers *)word;
}

/* Likewise, the word that curr_cflags() reports is the one whose change it shows. */
static uint32_t *find_translation_flags(const struct vcpu *vcpu)
{
	uint32_t flags = curr_cflags(vcpu->state);

	for (uint32_t *word = vcpu->state; word < (uint32_t *)vcpu->registers; word++) {
		if (*word != flags)
			continue;
		*word ^= 1;
		bool found = curr_cflags(vcpu->state) != flags;

		*word ^= 1;
		if (found)
			return word;
	}
	g_error("this QEMU keeps its translation flags elsewhere; the lab needs 7.2");
}

bool vcpu_attach(struct vcpu *vcpu, int index)
{
	vcpu->state = qemu_get_cpu(index);
	if (!vcpu->state)
		return false;
	vcpu->registers = find_registers(vcpu);
	vcpu->translation_flags = find_translation_flags(vcpu);
	return true;
}

bool vcpu_is_current(const struct vcpu *vcpu)
{
	return vcpu->state == current_cpu;
}

struct vcpu vcpu_current(void)
{
	return (struct vcpu){ current_cpu };
}

uint64_t vcpu_flags(const struct vcpu *vcpu)
{
	struct env *env = (struct env *)vcpu->registers;

	return env->other_flags | cpu_cc_compute_all(env, (int)env->operation) |
	       (env->direction & 0x400);
}

uint64_t vcpu_cr4(const struct vcpu *vcpu)
{
	uint64_t cr4;

	read_register(vcpu, GDB_CR4, &cr4, sizeof(cr4));
	return cr4;
}

uint64_t vcpu_tsc(const struct vcpu *vcpu)
{
	return cpu_get_tsc(vcpu->registers);
}

void vcpu_xmm(const struct vcpu *vcpu, int index, uint64_t value[2])
{
	read_register(vcpu, GDB_XMM0 + index, value, 2 * sizeof(*value));
}

void vcpu_cpuid(const struct vcpu *vcpu, uint32_t leaf, uint32_t subleaf, uint32_t out[4])
{
	cpu_x86_cpuid(vcpu->registers, leaf, subleaf, &out[0], &out[1], &out[2], &out[3]);
}

void vcpu_set_cr3(const struct vcpu *vcpu, uint64_t value)
{
	cpu_x86_update_cr3(vcpu->registers, value);
}

void vcpu_set_cr4(const struct vcpu *vcpu, uint64_t value)
{
	cpu_x86_update_cr4(vcpu->registers, value);
}

/* The kernel runs with the direction flag clear, which this also makes it. */
void vcpu_set_arithmetic_flags(const struct vcpu *vcpu, uint64_t flags)
{
	cpu_load_eflags(vcpu->registers, (int)flags, 0);
}

bool vcpu_read(const struct vcpu *vcpu, uint64_t address, void *data, size_t size)
{
	return !cpu_memory_rw_debug(vcpu->state, address, data, size, false);
}

bool vcpu_write(const struct vcpu *vcpu, uint64_t address, const void *data, size_t size)
{
	return !cpu_memory_rw_debug(vcpu->state, address, (void *)data, size, true);
}

uint64_t vcpu_physical(const struct vcpu *vcpu, uint64_t address)
{
	return cpu_get_phys_page_debug(vcpu->state, address & ~0xfffULL) | (address & 0xfff);
}

void vcpu_set_stepping(const struct vcpu *vcpu, bool on)
{
	if (on)
		*vcpu->translation_flags |= ONE_INSTRUCTION_UNCHAINED;
	else
		*vcpu->translation_flags &= ~ONE_INSTRUCTION_UNCHAINED;
}

/* QEMU holds a second NMI pending while one is being handled, as hardware does. */
void vcpu_raise_nmi(const struct vcpu *vcpu)
{
	qemu_mutex_lock_iothread_impl(__FILE__, __LINE__);
	cpu_interrupt(vcpu->state, INTERRUPT_NMI);
	qemu_mutex_unlock_iothread();
}

void vcpu_drop_access_callbacks(const struct vcpu *vcpu)
{
	qemu_plugin_disable_mem_helpers(vcpu->state);
}

void vcpu_rewind(const struct vcpu *vcpu, void *caller)
{
	cpu_restore_state(vcpu->state, (uintptr_t)caller);
}

void vcpu_restart(const struct vcpu *vcpu)
{
	cpu_loop_exit_noexc(vcpu->state);
}

void vcpu_fault(const struct vcpu *vcpu)
{
	raise_exception_err_ra(vcpu->registers, VECTOR_GP, 0, 0);
}

void machine_on_reset(void (*callback)(void *unused))
{
	qemu_register_reset(callback, NULL);
}

void machine_write(uint64_t physical_address, const void *data, size_t size)
{
	cpu_physical_memory_rw(physical_address, (void *)data, size, true);
}

/*
 * Called directly, tb_flush() flushes at once if that CPU has stopped the others. From another
 * thread, that frees code and callbacks under it, so the CPU is asked to make the call itself.
 */
void machine_retranslate(const struct vcpu *any)
{
	async_safe_run_on_cpu(any->state, tb_flush, 0);
}

void machine_overlay(uint64_t address, uint64_t size, struct device_ops ops)
{
	/* MemoryRegionOps begins with these two functions, and zero suits its other members. */
	struct device_ops *all_ops = g_malloc0(ROOM_FOR_ANY_STRUCTURE);
	void *region = g_aligned_alloc0(1, ROOM_FOR_ANY_STRUCTURE, 64);

	*all_ops = ops;
	memory_region_init_io(region, NULL, all_ops, GSIZE_TO_POINTER(address), "pmu", size);
	memory_region_add_subregion_overlap(get_system_memory(), address, region,
					    APIC_PRIORITY + 1);
}
