#include "resolve/lack.h"

#include "base/text.h"
#include "resolve/usage.h"
#include "store/facts.h"

#define RESOLVE "'sepctl resolve'"
#define FIND_IT "Give a copy of the one that ran to 'sepctl resolve --search-binaries DIRECTORY'."
#define VMLINUX "Install the recorded kernel's debug package, then run " RESOLVE "."

/* Lines are lacking somewhere in nearly every recording. Below this share, that is not news. */
static const double noteworthy = 0.01;

static const struct {
	const char *reason, *remedy;
} explanations[LACKS] = {
	[LACK_MAPPING] = { "no known mapping held the address",
			   "If records were lost, record again with larger buffers." },
	[LACK_FILE] = { "the file is gone", FIND_IT },
	[LACK_PERMISSION] = { "the file is not readable", FIND_IT },
	[LACK_SAME_BUILD] = { "the file has been replaced (build id mismatch)", FIND_IT },
	[LACK_SAME_FILE] = { "the file has changed, and has no build id",
			     "Link with -Wl,--build-id, and record again." },
	[LACK_IDENTITY] = { "no build id was recorded, and nothing else shows that the file is the one that ran",
			    "Link with -Wl,--build-id, run it from a local disk, and record again." },
	[LACK_ELF] = { "the file is not an ELF file",
		       "Have the program that runs it write a perf map or a jitdump." },
	[LACK_SYMBOLS] = { "the file is stripped",
			   "Install its debug package or set DEBUGINFOD_URLS, then run " RESOLVE
			   "." },
	[LACK_COVER] = { "no symbol covers the address",
			 "Assembly needs .type and .size; 'report --by module,address' shows where." },
	[LACK_ANNOUNCEMENT] = { "the code was made at run time and not announced",
				"Launch it with 'sepctl record', or have it write a perf map or a jitdump (node --perf-prof, python -X perf)." },
	[LACK_JIT_COVER] = { "that part of the generated code was not announced",
			     "Runtimes leave out some of their stubs." },
	[LACK_METHOD] = { "the assembly lists no method of its own there",
			  "With DOTNET_ReadyToRun=0 all code is compiled at run time, and named." },
	[LACK_VDSO] = { "the vdso is not this machine's",
			"Run " RESOLVE " on the recorded kernel." },
	[LACK_VDSO_SYMBOL] = { "the vdso names only its entry points", VMLINUX },
	[LACK_SAME_KERNEL] = { "the recorded kernel is not the one that is running", VMLINUX },
	[LACK_KERNEL_ADDRESSES] = { "the kernel hides its addresses (kernel.kptr_restrict)",
				    "Run sepctl with sudo." },
	[LACK_KERNEL_SYMBOL] = { "the kernel lists no symbol there",
				 "It is code that the kernel made for itself, or a module's start-up code." },
	[LACK_KERNEL_MODULE] = { "that build of the kernel module is neither loaded nor installed",
				 "Give its .ko file to 'sepctl resolve --search-binaries'." },
	[LACK_SOUND_DWARF] = { "the debug information is damaged",
			       "Reinstall it, then run " RESOLVE "." },
	[LACK_OWN_DEBUG_FILE] = { "the debug file is from another build, and was refused",
				  "Give the right one to 'sepctl resolve --search-binaries DIRECTORY'." },
	[LACK_KERNEL_DWARF] = { "there is no debug file for this kernel", VMLINUX },
	[LACK_DWARF] = { "there is no debug information",
			 "Build with -g, or install the debug package and run " RESOLVE "." },
	[LACK_PDB] = { "no PDB matches its assembly",
		       "The framework ships none. For your own code, keep the portable PDB beside the assembly, or embed it." },
	[LACK_JIT_LINES] = { "the runtime gave none for that code",
			     "Stubs, interpreters and V8's baseline tier have none; nor has a perf map, or a JVM that was already running." },
	[LACK_JIT_CODE] = { "the runtime announced names but not the code",
			    "A jitdump has both; launch the program with 'sepctl record'." },
	[LACK_SHARED_DWARF] = { "the debug file that dwz made (.gnu_debugaltlink) is missing",
				"Give it to 'sepctl resolve --search-binaries DIRECTORY'." },
	[LACK_SPLIT_DWARF] = { "split debug information (.dwo or .dwp) is missing or from another build",
			       "Give it to 'sepctl resolve --search-binaries DIRECTORY'." },
	[LACK_KERNEL_TEXT] = { "/proc/kcore cannot be read",
			       "That takes root, and a kernel that offers it and is not locked down." },
};

/* The first of the set from `from` up to, but not including, `to`; or LACK_NONE. */
static enum lack lack_first(uint32_t lacks, enum lack from, enum lack to)
{
	while (from < to && !(lacks & lack_bit(from)))
		from++;
	return from < to ? from : LACK_NONE;
}

const char *lack_reason(enum lack lack)
{
	return explanations[lack].reason;
}

struct loss {
	uint32_t module, lack;
	uint64_t samples;
};

struct losses {
	TABLE(struct loss) rows;
};

static void add_loss(struct losses *losses, uint32_t module, enum lack lack, uint64_t samples)
{
	struct loss key = { module, lack };

	if (!lack)
		return;

	uint32_t row = table_intern_key(&losses->rows, &key, offsetof(struct loss, samples));

	losses->rows.items[row].samples += samples;
}

static enum lack lack_with_reason(const char *reason)
{
	for (enum lack lack = LACK_NONE + 1; lack < FIRST_LINE_LACK; lack++)
		if (!strcmp(reason, lack_reason(lack)))
			return lack;
	return LACK_NONE;
}

static void weigh_place(const struct recording *recording, const struct place *place,
			uint64_t samples, uint32_t lacks, struct losses *losses)
{
	const struct names *names = &recording->names;
	enum lack inlines = lack_first(lacks, FIRST_INLINE_LACK, FIRST_CODE_LACK);

	if (place->reason) {
		add_loss(losses, place->module,
			 lack_with_reason(recording_text(recording, place->reason)), samples);
		/* The remedy for a stripped file will not help while the wrong one is in its place.
		 */
		add_loss(losses, place->module,
			 lack_first(lacks, LACK_OWN_DEBUG_FILE, LACK_OWN_DEBUG_FILE + 1), samples);
		return;
	}
	if (!names->scopes.items[place->scope].file)
		add_loss(losses, place->module,
			 lack_first(lacks, FIRST_LINE_LACK, FIRST_INLINE_LACK), samples);
	if (!names->bodies.items[place->body].code_size)
		add_loss(losses, place->module, lack_first(lacks, FIRST_CODE_LACK, LACKS), samples);
	add_loss(losses, place->module, inlines, samples);
}

static int heaviest_first(const void *left, const void *right)
{
	const struct loss *a = left, *b = right;

	return COMPARE(b->samples, a->samples) ?: COMPARE(a->module, b->module);
}

/* Lists the modules that have one lack, and returns their samples. */
static uint64_t list_modules(const struct recording *recording, const struct losses *losses,
			     enum lack lack, brief_list *list)
{
	g_autoptr(GHashTable) listed = g_hash_table_new(g_str_hash, g_str_equal);
	uint64_t samples = 0;

	for_each(loss, &losses->rows) {
		const char *path =
			recording_text(recording, recording->modules.items[loss->module].path);
		const char *name = *path ? basename(path) : "[unknown]";

		if (loss->lack != lack)
			continue;
		samples += loss->samples;
		if (g_hash_table_add(listed, (char *)name))
			brief_list_add(list, name);
	}
	return samples;
}

static void write_note(struct recording *recording, const struct losses *losses, enum lack lack,
		       uint64_t total)
{
	brief_list list = { 0 };
	double share = (double)list_modules(recording, losses, lack, &list) / (double)MAX(total, 1);
	g_autofree char *modules = brief_list_finish(&list);
	bool routine =
		(lack >= LACK_KERNEL_DWARF && lack < FIRST_INLINE_LACK) || lack >= FIRST_CODE_LACK;
	const char *topic = !routine ? "names" : lack >= FIRST_CODE_LACK ? "code" : "lines";
	const char *what = lack >= FIRST_CODE_LACK     ? "No code or skid correction"
			   : lack >= FIRST_INLINE_LACK ? "Inlined frames are missing"
			   : lack >= FIRST_LINE_LACK   ? "No source lines"
						       : "No names";
	char extent[32] = "callers only";

	if (!modules || (routine && share < noteworthy))
		return;
	if (share > 0)
		g_snprintf(extent, sizeof(extent), "%s%.1f%% of samples",
			   share < 0.001 ? "under " : "", 100 * MAX(share, 0.001));
	note_add(recording, topic, "%s in %s (%s): %s. %s", what, modules, extent,
		 explanations[lack].reason, explanations[lack].remedy);
}

void lacks_write_notes(struct recording *recording, const struct usage *usage,
		       const uint32_t *lacks)
{
	struct losses losses = { 0 };

	for (uint32_t i = 1; i < usage->count; i++) {
		const struct place *place = &recording->names.places.items[i];

		if (usage->locations[i].samples || usage->locations[i].beneath)
			weigh_place(recording, place, usage->locations[i].samples,
				    lacks[recording->locations.items[i].module], &losses);
	}
	array_sort(&losses.rows, heaviest_first);
	notes_remove(recording, "names");
	notes_remove(recording, "lines");
	notes_remove(recording, "code");
	for (enum lack lack = LACK_NONE + 1; lack < LACKS; lack++)
		write_note(recording, &losses, lack, usage->samples);
	table_free(&losses.rows);
}
