/* libFuzzer's way into every parser that we wrote. FUZZ_TARGET names the one to run. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "analyse/group.h"
#include "dwarf/debug_info.h"
#include "elf/file.h"
#include "elf/symbols.h"
#include "events/event.h"
#include "import/perf_data.h"
#include "resolve/dotnet/method_name.h"
#include "resolve/dotnet/pdb.h"
#include "resolve/dotnet/ready_to_run.h"
#include "resolve/jit/runtime.h"
#include "show/export/export.h"
#include "show/report.h"
#include "store/chunk.h"
#include "system/file.h"
#include "unwind/frame_scan.h"
#include "unwind/jit_frames.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static struct short_text path_of(int fd)
{
	struct short_text path;

	snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
	return path;
}

static void use_recording(struct recording *recording)
{
	static const struct grouping grouping = {
		{ KEY_PROCESS, KEY_THREAD, KEY_FUNCTION, KEY_LINE, KEY_STACK, KEY_ADDRESS }, 6
	};
	static const struct filter filter;
	FILE *nowhere = fopen("/dev/null", "w");
	g_auto(profile_t) profile = { .filter = &filter };
	g_auto(metric_table_t) metrics = { 0 };
	g_auto(groups_t) groups;

	profile_add(&profile, recording);
	if (groups_init(&groups, &profile, &grouping, NULL)) {
		struct report report = { .groups = &groups,
					 .profile = &profile,
					 .rows = MIN(groups.rows.count, 20),
					 .nested = true,
					 .metrics = &metrics };

		if (metric_table_build(&metrics, &groups, &profile, NULL)) {
			report_print_text(&report, nowhere);
			report_print_json(&report, nowhere);
		}
		export_callgrind(&(struct export_request){ .profile = &profile }, nowhere, NULL);
	}
	fclose(nowhere);
}

/*
 * Checksums would turn every mutation away, so the input is chunks in the plain (a kind, rows and
 * a size in two bytes each, then the payload), which are sealed here.
 */
static void fuzz_recording(const uint8_t *bytes, size_t size)
{
	struct chunk_file file = { memfd_create("fuzz", 0), .level = -100 };

	chunk_file_begin(&file);
	for (struct cursor input = cursor_over(bytes, size); cursor_left(&input);) {
		uint16_t kind = cursor_u16(&input) % CHUNK_KINDS, rows = cursor_u16(&input) % 2048;
		struct cursor payload = cursor_split(&input, cursor_u16(&input));

		chunk_write(&file, kind, rows,
			    &(struct planes){
				    .bytes = { (uint8_t *)payload.at, cursor_left(&payload) } });
	}

	g_autoptr(recording_t) recording = recording_open(path_of(file.fd).text, NULL);

	if (recording && recording->named)
		use_recording(recording);
	chunk_file_close(&file);
}

static bool leave_nameless(void *context, struct recording *recording, const int *files,
			   GError **error)
{
	return true;
}

static void fuzz_perf_data(const uint8_t *bytes, size_t size)
{
	AUTO_CLOSE int fd = memfd_create("fuzz", 0);

	file_write(fd, bytes, size);
	recording_free(perf_data_read(path_of(fd).text, ~size % 4, &(struct search_paths){ 0 },
				      leave_nameless, NULL, NULL));
}

static void use_announcements(struct announcements *all)
{
	struct pool strings;

	pool_init(&strings);
	for_each(code, &all->code) {
		g_autofree char *name = g_strndup(code->name.bytes, code->name.size);
		g_autofree void *copy = g_memdup2(code->code, code->size);

		jit_name_parse(&strings, name);
	}
	pool_free(&strings);
	announcements_free(all);
}

static void fuzz_jitdump(const uint8_t *bytes, size_t size)
{
	struct announcements all = { 0 };
	AUTO_CLOSE int fd = memfd_create("fuzz", 0);
	struct jit_frames *frames = jit_frames_open(fd, size % 2, NULL);

	file_write(fd, bytes, size);
	jitdump_parse(&all, bytes, size);
	for (uint32_t i = 0; i < MIN(all.code.count, 8); i++) {
		const struct announcement *code = &all.code.items[i];
		struct jit_cover cover = { 0 };

		jit_frames_cover(frames, code->address + code->size / 2, code->time, &cover);
		jit_cover_rule(&cover);
	}
	jit_frames_free(frames);
	use_announcements(&all);
}

static void fuzz_perf_map(const uint8_t *bytes, size_t size)
{
	struct announcements all = { 0 };

	perf_map_parse(&all, bytes, size, 0);
	use_announcements(&all);
}

static void fuzz_nettrace(const uint8_t *bytes, size_t size)
{
	struct nettrace trace = { 0 };

	nettrace_parse(&trace, bytes, size);
	for_each(method, &trace.methods) {
		g_autofree char *type = nettrace_text(method->type);
		g_autofree char *name = nettrace_text(method->name);
		g_autofree char *signature = nettrace_text(method->signature);

		g_free(managed_name(type, name, signature));
		g_free(g_memdup2(method->il_map.bytes, method->il_map.size));
		nettrace_module(&trace, method);
		nettrace_tier(method);
	}
	nettrace_free(&trace);
}

static void fuzz_pdb(const uint8_t *bytes, size_t size)
{
	enum { METHOD_TOKEN = 0x06000000, METHODS_TRIED = 64 };
	sequence_points points = { 0 };
	struct metadata pdb;

	if (!metadata_parse(&pdb, cursor_over(bytes, size)) || cursor_left(&pdb.pdb) < GUID_BYTES ||
	    !pdb_parse(&pdb, bytes, size, pdb.pdb.at))
		return;
	for (uint32_t row = 0; row < METHODS_TRIED; row++) {
		pdb_sequence_points(&pdb, METHOD_TOKEN | row, &points);
		g_free(pdb_document(&pdb, row));
	}
	array_free(&points);
}

static void fuzz_assembly(const uint8_t *bytes, size_t size)
{
	g_autoptr(GBytes) file = g_bytes_new(bytes, size);
	struct image *image = ready_to_run_open(file, (struct pdb_request){ -1, "" });
	struct position positions[MOST_INLINE_DEPTH];
	struct code_range range;
	uint64_t end;

	for (uint64_t address = 0; image && address < 4 * size; address += 64) {
		image->ops->range_at(image, address, &range);
		image->ops->positions(image, address, positions, &end);
	}
	if (image)
		image->ops->close(image);
}

static void fuzz_events(const uint8_t *bytes, size_t size)
{
	g_autofree char *text = g_strndup((const char *)bytes, size);
	event_list events = { 0 };

	event_list_parse(&events, text, NULL);
	event_list_free(&events);
}

static size_t read_code(void *file, uint64_t address, uint8_t *bytes, size_t size)
{
	const uint8_t *code = elf_file_bytes(file, address, size);

	if (code)
		memcpy(bytes, code, size);
	return code ? size : 0;
}

/* A .dwp may follow the binary, after a marker. */
static void fuzz_elf(const uint8_t *bytes, size_t size)
{
	static const char marker[] = "PACKAGE:";
	static const struct search_paths nowhere;
	const uint8_t *package = memmem(bytes, size, marker, strlen(marker));
	g_autoptr(elf_file_t) file = elf_file_from_memory(bytes, size, "input", NULL);
	g_autofree char *stem = g_strdup_printf("%s/sep-fuzz-%d", g_get_tmp_dir(), getpid());
	g_autofree char *package_path = g_strconcat(stem, ".dwp", NULL);
	struct position positions[MOST_INLINE_DEPTH];
	struct symbol symbol;
	GElf_Shdr text;
	uint64_t end;

	if (!file || !elf_file_section(file, ".text", &text))
		return;
	if (package)
		g_file_set_contents_full(package_path, (const char *)package + strlen(marker),
					 (gssize)(bytes + size - package - strlen(marker)), 0, 0600,
					 NULL);
	relocatable_lay_out(file);

	struct elf_symbols *symbols = elf_symbols_read(file, NULL);
	struct debug_info *info = debug_info_open(file, (const char *[]){ stem, NULL }, &nowhere);

	frame_scan(&(struct code_source){ read_code, file }, text.sh_addr, size % 2);
	elf_symbols_follow_jumps(symbols);
	for (uint64_t at = 0; at < 512; at += 5) {
		elf_symbols_function_at(symbols, text.sh_addr + at - 64, &symbol);
		debug_info_positions(info, text.sh_addr + at - 64, positions, &end);
	}
	debug_info_close(info);
	elf_symbols_free(symbols);
	unlink(package_path);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	static const struct {
		const char *name;
		void (*run)(const uint8_t *bytes, size_t size);
	} targets[] = {
		{ "recording", fuzz_recording },
		{ "perf_data", fuzz_perf_data },
		{ "jitdump", fuzz_jitdump },
		{ "perf_map", fuzz_perf_map },
		{ "nettrace", fuzz_nettrace },
		{ "pdb", fuzz_pdb },
		{ "assembly", fuzz_assembly },
		{ "events", fuzz_events },
		{ "elf", fuzz_elf },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(targets); i++) {
		if (!g_strcmp0(getenv("FUZZ_TARGET"), targets[i].name)) {
			targets[i].run(bytes, size);
			return 0;
		}
	}
	abort();
}
