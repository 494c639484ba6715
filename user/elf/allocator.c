#include "elf/allocator.h"

struct known_function {
	const char *name;
	struct heap_signature signature;
};

static const struct known_function c_functions[] = {
	{ "malloc", { .size = 1 } },
	{ "valloc", { .size = 1 } },
	{ "pvalloc", { .size = 1 } },
	{ "calloc", { .count = 1, .size = 2 } },
	{ "memalign", { .size = 2 } },
	{ "aligned_alloc", { .size = 2 } },
	{ "posix_memalign", { .result = 1, .size = 3 } },
	{ "realloc", { .block = 1, .size = 2 } },
	{ "reallocarray", { .block = 1, .count = 2, .size = 3 } },
	{ "free", { .block = 1 } },
	{ "free_sized", { .block = 1 } },
	{ "free_aligned_sized", { .block = 1 } },
	{ 0 },
};

static const struct known_function jemalloc_functions[] = {
	{ "mallocx", { .size = 1 } },
	{ "rallocx", { .block = 1, .size = 2 } },
	{ "dallocx", { .block = 1 } },
	{ "sdallocx", { .block = 1 } },
	{ 0 },
};

static const struct known_function mimalloc_functions[] = {
	{ "zalloc", { .size = 1 } },
	{ "malloc_small", { .size = 1 } },
	{ "malloc_aligned", { .size = 1 } },
	{ "zalloc_aligned", { .size = 1 } },
	{ "calloc_aligned", { .count = 1, .size = 2 } },
	{ "realloc_aligned", { .block = 1, .size = 2 } },
	{ "new", { .size = 1 } },
	{ "new_aligned", { .size = 1 } },
	{ "free_size", { .block = 1 } },
	{ "free_aligned", { .block = 1 } },
	{ "free_size_aligned", { .block = 1 } },
	{ 0 },
};

static const struct known_function rust_functions[] = {
	{ "alloc", { .size = 1 } },
	{ "alloc_zeroed", { .size = 1 } },
	{ "realloc", { .block = 1, .size = 4 } },
	{ "dealloc", { .block = 1 } },
	{ 0 },
};

/* What follows _Znw or _Zna, and _Zdl or _Zda. Placement forms are not among them. */
static const struct known_function new_operators[] = {
	{ "m", { .size = 1 } },
	{ "mRKSt9nothrow_t", { .size = 1 } },
	{ "mSt11align_val_t", { .size = 1 } },
	{ "mSt11align_val_tRKSt9nothrow_t", { .size = 1 } },
	{ 0 },
};

static const struct known_function delete_operators[] = {
	{ "Pv", { .block = 1 } },
	{ "Pvm", { .block = 1 } },
	{ "PvRKSt9nothrow_t", { .block = 1 } },
	{ "PvSt11align_val_t", { .block = 1 } },
	{ "PvmSt11align_val_t", { .block = 1 } },
	{ "PvSt11align_val_tRKSt9nothrow_t", { .block = 1 } },
	{ 0 },
};

static const struct {
	const char *prefix;
	const struct known_function *functions;
	enum allocator_family family;
} interfaces[] = {
	{ "", c_functions, ALLOCATOR_C },
	{ "je_", c_functions, ALLOCATOR_C },
	{ "_rjem_", c_functions, ALLOCATOR_C },
	{ "tc_", c_functions, ALLOCATOR_C },
	{ "mi_", c_functions, ALLOCATOR_C },
	{ "mi_", mimalloc_functions, ALLOCATOR_C },
	{ "", jemalloc_functions, ALLOCATOR_JEMALLOC },
	{ "je_", jemalloc_functions, ALLOCATOR_JEMALLOC },
	{ "_rjem_", jemalloc_functions, ALLOCATOR_JEMALLOC },
	{ "_Znw", new_operators, ALLOCATOR_LANGUAGE },
	{ "_Zna", new_operators, ALLOCATOR_LANGUAGE },
	{ "_Zdl", delete_operators, ALLOCATOR_LANGUAGE },
	{ "_Zda", delete_operators, ALLOCATOR_LANGUAGE },
	{ "__rust_", rust_functions, ALLOCATOR_LANGUAGE },
	{ "__rg_", rust_functions, ALLOCATOR_LANGUAGE },
	{ "__rdl_", rust_functions, ALLOCATOR_RUST_DEFAULT },
};

/* Newer Rust mangles these names: _RNvCs..._7___rustc12___rust_alloc. */
static const char *without_rust_path(const char *name)
{
	const char *crate = g_str_has_prefix(name, "_RNvC") ? strstr(name, "7___rustc") : NULL;

	if (!crate)
		return name;
	name = crate + strlen("7___rustc");
	name += strspn(name, "0123456789");
	return name + (*name == '_');
}

/* In newer sanitizers, malloc is only a jump to __interceptor_malloc, or ___interceptor_malloc. */
static const char *without_interceptor(const char *name)
{
	const char *stem = name + strspn(name, "_"), *prefix = "interceptor_";

	return stem > name && g_str_has_prefix(stem, prefix) ? stem + strlen(prefix) : name;
}

/* Link-time optimisation renames a function without changing it. */
static bool is_piece(const char *suffix)
{
	return *suffix && !g_str_has_prefix(suffix, ".llvm.") &&
	       !g_str_has_prefix(suffix, ".lto_priv.");
}

static bool is_in_sanitizer(const char *name)
{
	static const char *const spaces[] = { "11__sanitizer", "6__asan", "6__lsan", "6__msan",
					      "6__tsan" };

	for (size_t i = 0; i < G_N_ELEMENTS(spaces); i++)
		if (g_str_has_prefix(name, spaces[i]))
			return true;
	return false;
}

static bool recognise(const char *name, struct allocator_function *function)
{
	if (g_str_has_prefix(name, "_ZN")
		    ? is_in_sanitizer(name + strlen("_ZN"))
		    : !strcmp(name, SANITIZER_HOOKS) || !strcmp(name, SANITIZER_SIZE)) {
		function->family = ALLOCATOR_SANITIZER;
		return function->is_piece = true;
	}
	if (name[0] == '_' && name[1] == 'Z' && name[2] != 'n' && name[2] != 'd')
		return false; /* nearly all of a large program's symbols */
	name = without_interceptor(without_rust_path(name));
	for (size_t i = 0; i < G_N_ELEMENTS(interfaces); i++) {
		const char *rest = name, *prefix = interfaces[i].prefix;

		while (*prefix && *prefix == *rest)
			prefix++, rest++;
		for (const struct known_function *known = interfaces[i].functions;
		     !*prefix && known->name; known++) {
			if (*rest != *known->name || !g_str_has_prefix(rest, known->name))
				continue;

			const char *suffix = rest + strlen(known->name);

			if (*suffix && *suffix != '.')
				continue;
			function->family = interfaces[i].family;
			function->signature = known->signature;
			function->is_piece = is_piece(suffix);
			return true;
		}
	}
	return false;
}

void allocator_functions_find(struct elf_file *file, allocator_functions *functions)
{
	GElf_Shdr header;
	Elf_Scn *table = elf_file_section(file, ".symtab", &header)
				 ?: elf_file_section(file, ".dynsym", &header);
	Elf_Data *symbols = table ? elf_getdata(table, NULL) : NULL;
	GElf_Sym symbol;

	for (int i = 0; symbols && gelf_getsym(symbols, i, &symbol); i++) {
		if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || !symbol.st_size ||
		    symbol.st_shndx == SHN_UNDEF)
			continue;

		struct allocator_function function = { .name = elf_strptr(file->elf, header.sh_link,
									  symbol.st_name),
						       .address = symbol.st_value,
						       .size = symbol.st_size };

		if (function.name && recognise(function.name, &function))
			array_push(functions, function);
	}
}

static bool section_has(struct elf_file *file, const char *name, const char *text)
{
	GElf_Shdr header;
	const uint8_t *bytes = elf_file_section(file, name, &header)
				       ? elf_file_read(file, header.sh_offset, header.sh_size)
				       : NULL;

	return bytes && memmem(bytes, header.sh_size, text, strlen(text));
}

const char *allocator_traces(struct elf_file *file)
{
	/* In pieces, or sepctl would find them in itself. */
	static const struct {
		const char *before, *name, *after;
	} messages[] = { { "<", "jemalloc", ">: " },
			 { "", "mimalloc", ": " },
			 { "src/", "tcmalloc", ".cc" } };

	/* CPython carries mimalloc for a mode that is off unless it is asked for. */
	if (section_has(file, ".dynstr", "PyMem_Malloc"))
		return NULL;
	for (size_t i = 0; i < G_N_ELEMENTS(messages); i++) {
		g_autofree char *text =
			g_strconcat(messages[i].before, messages[i].name, messages[i].after, NULL);

		if (section_has(file, ".rodata", text))
			return messages[i].name;
	}
	return NULL;
}
