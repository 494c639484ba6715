/* The unwinding rules of an ELF file, from .eh_frame and .debug_frame. */
#pragma once

#include "elf/file.h"
#include "unwind/cfi_rule.h"

struct cfi;

/* The file must outlive it. One with no tables, or not for x86, gives CFI_NONE throughout. */
struct cfi *cfi_open(struct elf_file *file);
void cfi_close(struct cfi *cfi);

/*
 * The rule for the instruction at an address as nm prints it. For a return address, ask about the
 * byte before. Each is worked out once, and rules that are alike share storage, which lasts until
 * cfi_close.
 */
const struct cfi_rule *cfi_rule_at(struct cfi *cfi, uint64_t address);

/* Whether the address lies between `push %rbp` and the instruction that sets the frame pointer. */
bool cfi_in_prologue(struct cfi *cfi, uint64_t address);

/* The rule at `address`, from a bare .eh_frame that was written to lie at `table_address`. */
struct cfi_rule cfi_rule_from_table(const void *table, size_t size, uint64_t table_address,
				    uint64_t address);
