/*
 * What the emulated PMU needs from QEMU 7.2: its plugin interface, for which Debian ships no
 * header, and a few operations that the interface lacks, which qemu.c builds on QEMU's internals.
 */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef void exec_fn(unsigned int cpu, void *data);
typedef void access_fn(unsigned int cpu, uint32_t info, uint64_t address, void *data);

void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*callback)(uint64_t id, void *tb));
void qemu_plugin_register_flush_cb(uint64_t id, void (*callback)(uint64_t id));
void qemu_plugin_register_vcpu_tb_exec_cb(void *tb, exec_fn *callback, int flags, void *data);
void qemu_plugin_register_vcpu_insn_exec_cb(void *insn, exec_fn *callback, int flags, void *data);
void qemu_plugin_register_vcpu_mem_cb(void *insn, access_fn *callback, int flags, int directions,
				      void *data);
size_t qemu_plugin_tb_n_insns(const void *tb);
uint64_t qemu_plugin_tb_vaddr(const void *tb);
void *qemu_plugin_tb_get_insn(const void *tb, size_t index);
const uint8_t *qemu_plugin_insn_data(const void *insn);
uint64_t qemu_plugin_insn_vaddr(const void *insn);
size_t qemu_plugin_insn_size(const void *insn);
bool qemu_plugin_mem_is_store(uint32_t info);
unsigned int qemu_plugin_mem_size_shift(uint32_t info);

enum { LOADS_AND_STORES = 3 };
enum { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI };

/* Current at the start of a block, and just before RDMSR, WRMSR, RDPMC and CPUID. */
struct vcpu_registers {
	uint64_t general[16];
	uint64_t ip;
};

struct vcpu {
	void *state;
	struct vcpu_registers *registers;
	uint32_t *translation_flags;
};

struct device_ops {
	uint64_t (*read)(void *data, uint64_t offset, unsigned int size);
	void (*write)(void *data, uint64_t offset, uint64_t value, unsigned int size);
};

/* False if the machine has no such CPU. The machine must be stopped. */
bool vcpu_attach(struct vcpu *vcpu, int index);
bool vcpu_is_current(const struct vcpu *vcpu);
/* The calling thread's, attached or not, without its registers. */
struct vcpu vcpu_current(void);

uint64_t vcpu_flags(const struct vcpu *vcpu);
uint64_t vcpu_cr4(const struct vcpu *vcpu);
uint64_t vcpu_tsc(const struct vcpu *vcpu);
void vcpu_xmm(const struct vcpu *vcpu, int index, uint64_t value[2]);
void vcpu_cpuid(const struct vcpu *vcpu, uint32_t leaf, uint32_t subleaf, uint32_t out[4]);

/* These pass over QEMU's checks. */
void vcpu_set_cr3(const struct vcpu *vcpu, uint64_t value);
void vcpu_set_cr4(const struct vcpu *vcpu, uint64_t value);
void vcpu_set_arithmetic_flags(const struct vcpu *vcpu, uint64_t flags);

/* Through the page tables now in force; false if the range is not mapped. */
bool vcpu_read(const struct vcpu *vcpu, uint64_t address, void *data, size_t size);
bool vcpu_write(const struct vcpu *vcpu, uint64_t address, const void *data, size_t size);
uint64_t vcpu_physical(const struct vcpu *vcpu, uint64_t address);

/* While stepping, every block is one instruction, so an interrupt can follow any of them. */
void vcpu_set_stepping(const struct vcpu *vcpu, bool on);
void vcpu_raise_nmi(const struct vcpu *vcpu);

/* QEMU can leave an instruction's memory callbacks in force after it, even once freed. */
void vcpu_drop_access_callbacks(const struct vcpu *vcpu);

/* Points the registers at the instruction whose callback returns to `caller`. */
void vcpu_rewind(const struct vcpu *vcpu, void *caller);
/* These abandon the running block: to resume at the registers' address, or to take #GP there. */
_Noreturn void vcpu_restart(const struct vcpu *vcpu);
_Noreturn void vcpu_fault(const struct vcpu *vcpu);

void machine_on_reset(void (*callback)(void *unused));
void machine_write(uint64_t physical_address, const void *data, size_t size);
void machine_retranslate(const struct vcpu *any);
/* Puts a device over whatever is at this physical address; its data is the address. */
void machine_overlay(uint64_t address, uint64_t size, struct device_ops ops);
