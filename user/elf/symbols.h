/* What an ELF file and its debug file call each address. Slow parts wait until they are needed. */
#pragma once

#include "elf/file.h"
#include "elf/symbol_table.h"

struct elf_symbols;

/* Merges .symtab, .dynsym and MiniDebugInfo. `debug` may be NULL; both must outlive the result. */
struct elf_symbols *elf_symbols_read(struct elf_file *file, struct elf_file *debug);
void elf_symbols_free(struct elf_symbols *symbols);

/*
 * Where a function is nothing but a jump to code with no name, gives that code its name. This suits
 * the vdso, whose entry points each have a function of their own behind them.
 */
void elf_symbols_follow_jumps(struct elf_symbols *symbols);

/* The function or stub at an address. Its name is NULL where only .eh_frame knows of it. */
bool elf_symbols_function_at(struct elf_symbols *symbols, uint64_t address,
			     struct symbol *function);

/* The variable or table slot at an address, or NULL. */
const struct symbol *elf_symbols_data_at(struct elf_symbols *symbols, uint64_t address);

const struct symbol_table *elf_symbols_functions(const struct elf_symbols *symbols);

/* Whether a table with local symbols was among them. */
bool elf_symbols_are_complete(const struct elf_symbols *symbols);

/* The address of a symbol in a file's .symtab. */
bool elf_symbol_address(struct elf_file *file, const char *name, uint64_t *address);
