#include "resolve/reason.h"

#include "base/text.h"
#include "elf/plt.h"
#include "store/writer.h"

/* A perf.data is named by the command that reads it, so its remedies leave these two out. */
#define RESOLVE "sepctl resolve "
#define THEN_RESOLVE ", then run 'sepctl resolve'"

#define SEARCH "'" RESOLVE "--search-binaries DIRECTORY'"
#define FIND_IT "Give a copy of the one that ran to " SEARCH "."
#define VMLINUX "Install the recorded kernel's debug package" THEN_RESOLVE "."
#define PACKAGE \
	"Install its debug package" THEN_RESOLVE "; or fetch it with '" RESOLVE "--debuginfod'."
#define NO_PERF_IDS \
	"Give a copy of the one that ran to '--search-binaries DIRECTORY', or record with 'perf record --buildid-mmap'."
#define RUST_DEBUG "Build with debug = true in Cargo's profile, or with rustc -g."
#define GO_FLAGS \
	"Build without -s and -w in -ldflags, with 'go build': 'go run' and 'go test' add them."

/* Lines are lacking somewhere in nearly every recording. Below this share, that is not news. */
static const double noteworthy = 0.01;

static const struct {
	const char *text, *remedy;
} explanations[REASONS] = {
	[REASON_NO_MAPPING] = { "no known mapping held the address",
				"If records were lost, record again with larger buffers. The kernel does not announce code that mremap moves." },
	[REASON_FILE_GONE] = { "the file is gone", FIND_IT },
	[REASON_UNREADABLE] = { "the file is not readable", FIND_IT },
	[REASON_TOO_MANY_FILES] = { "too many files were open",
				    "Raise 'ulimit -Hn'" THEN_RESOLVE "." },
	[REASON_OTHER_BUILD] = { "the file has been replaced (build id mismatch)", FIND_IT },
	[REASON_OTHER_LAYOUT] = { "the file has its build id still, but its code has been moved",
				  FIND_IT },
	[REASON_FILE_CHANGED] = { "the file has changed, and has no build id",
				  "Give a copy of the one that ran, with its time (cp -p), to " SEARCH
				  "." },
	[REASON_NO_IDENTITY] = { "no build id was recorded, and nothing else shows that the file is the one that ran",
				 "Record again, with the file on a local disk and left in place, or linked with a build id." },
	[REASON_NOT_ELF] = { "the file is not an ELF file",
			     "Have the program that runs it write a perf map or a jitdump." },
	[REASON_STRIPPED] = { "the file is stripped",
			      "Give a copy that is not, or its debug file, to " SEARCH
			      ". If it came in a package, install its debug package" THEN_RESOLVE
			      "." },
	[REASON_NO_SYMBOL] = { "no symbol covers the address",
			       "That code was stripped before linking, or is assembly without .type and .size; 'report --by module,address' shows where." },
	[REASON_UNANNOUNCED] = { "the code was made or changed at run time and not announced",
				 "For Node, .NET or Python, launch it with 'sepctl record --jit-env'; for Java, --java-agent. Any other runtime must write a perf map or a jitdump." },
	[REASON_PART_UNANNOUNCED] = { "that part of the generated code was not announced",
				      "Runtimes leave out some of their stubs, and one that is attached to may end before it has told of its newest code." },
	[REASON_NO_METHOD] = { "the assembly lists no method of its own there",
			       "With DOTNET_ReadyToRun=0 all code is compiled at run time, and named." },
	[REASON_OTHER_VDSO] = { "the vdso is not this machine's",
				"Move to a machine with the recorded kernel" THEN_RESOLVE "." },
	[REASON_NO_VDSO_SYMBOL] = { "the vdso names only its entry points", VMLINUX },
	[REASON_KERNEL_PAGE] = { "the kernel put that code in the process, and no file has it",
				 "It is a 32-bit vdso, or serves uprobes or vsyscalls." },
	[REASON_GUEST] = { "the code ran inside a virtual machine",
			   "Profile it from inside the guest." },
	[REASON_OTHER_KERNEL] = { "the recorded kernel is not the one that is running", VMLINUX },
	[REASON_KERNEL_HIDDEN] = { "the kernel hides its addresses (kernel.kptr_restrict)",
				   "Record as root, with that setting below 2." },
	[REASON_NO_KERNEL_SYMBOL] = { "the kernel lists no symbol there",
				      "It is code that the kernel made for itself, or a module's start-up code." },
	[REASON_NO_KERNEL_MODULE] = { "that build of the kernel module is neither loaded nor installed",
				      "Give its .ko file to " SEARCH "." },
	[REASON_DAMAGED_DWARF] = { "the debug information is damaged",
				   "Replace the file with a sound copy" THEN_RESOLVE "." },
	[REASON_OTHER_DEBUG_FILE] = { "the debug file is from another build, and was refused",
				      "Give the right one to " SEARCH "." },
	[REASON_NO_KERNEL_DWARF] = { "there is no debug file for this kernel", VMLINUX },
	[REASON_NO_DWARF] = { "there is no debug information",
			      "Build with -g, or give its debug file to " SEARCH "." },
	[REASON_PARTIAL_DWARF] = { "the debug information does not cover that code",
				   "Usually it is assembly or a static library that was built without any; 'report --by function,file' shows which." },
	[REASON_NO_PDB] = { "no PDB matches its assembly",
			    "The framework ships none. For your own code, keep the portable PDB beside the assembly, or embed it." },
	[REASON_NO_JIT_LINES] = { "the runtime gave none for that code",
				  "Stubs, interpreters and V8's baseline tier have none; nor has a perf map, or a JVM that was attached to." },
	[REASON_NO_JIT_CODE] = { "the runtime announced names but not the code",
				 "A jitdump has both: 'sepctl record --jit-env' asks Node and .NET for one, and --java-agent asks Java." },
	[REASON_NO_SHARED_DWARF] = { "the debug file that dwz made (.gnu_debugaltlink) is missing",
				     "Give it to " SEARCH "." },
	[REASON_NO_SPLIT_DWARF] = { "split debug information (.dwo or .dwp) is missing or from another build",
				    "Give it to " SEARCH "." },
	[REASON_NO_KERNEL_TEXT] = { "/proc/kcore cannot be read",
				    "That takes root, and a kernel that offers it and is not locked down." },
};

/* Where the usual remedy would not work. */
static const char *const own_remedies[REASONS][TOOLCHAINS] = {
	[REASON_STRIPPED] = { [TOOLCHAIN_GO] = GO_FLAGS,
			      [TOOLCHAIN_RUST] =
				      "Build with strip = false in Cargo's profile, or without rustc's -C strip.",
			      [TOOLCHAIN_PACKAGE] = PACKAGE },
	[REASON_NO_DWARF] = { [TOOLCHAIN_GO] = GO_FLAGS,
			      [TOOLCHAIN_RUST] = RUST_DEBUG,
			      [TOOLCHAIN_PACKAGE] = PACKAGE,
			      [TOOLCHAIN_KERNEL] = VMLINUX },
	/* The standard library brings its own. */
	[REASON_PARTIAL_DWARF] = { [TOOLCHAIN_RUST] = RUST_DEBUG },
};

static char *remedy_for(const struct recording *recording, enum reason reason,
			enum toolchain toolchain)
{
	bool is_perf_data = recording->info.imported;
	GString *text =
		g_string_new(own_remedies[reason][toolchain] ?: explanations[reason].remedy);

	if (is_perf_data && (reason == REASON_FILE_CHANGED || reason == REASON_NO_IDENTITY))
		g_string_assign(text, NO_PERF_IDS);
	if (is_perf_data) {
		g_string_replace(text, THEN_RESOLVE, "", 0);
		g_string_replace(text, RESOLVE, "", 0);
	}
	return g_string_free(text, FALSE);
}

/* The first of the set from `from` up to, but not including, `to`; or REASON_NONE. */
static enum reason first_reason(uint64_t reasons, enum reason from, enum reason to)
{
	while (from < to && !(reasons & reason_bit(from)))
		from++;
	return from < to ? from : REASON_NONE;
}

const char *reason_text(enum reason reason)
{
	return explanations[reason].text;
}

/* Format 1 stores the words, not the number. Only this reads them back: do not reword them. */
static enum reason reason_of_text(const char *text)
{
	for (enum reason reason = REASON_NONE + 1; reason < FIRST_LINE_REASON; reason++)
		if (!strcmp(text, reason_text(reason)))
			return reason;
	return REASON_NONE;
}

struct loss {
	uint32_t module, reason;
	uint64_t samples;
};

struct losses {
	const struct module_reasons *modules;
	TABLE(struct loss) rows;
};

static void add_loss(struct losses *losses, uint32_t module, enum reason reason, uint64_t samples)
{
	struct loss key = { .module = module, .reason = reason };

	if (!reason)
		return;

	uint32_t row = table_intern_key(&losses->rows, &key, offsetof(struct loss, samples));

	losses->rows.items[row].samples += samples;
}

/* The linker makes these, so they have no source. */
static bool is_stub(const struct recording *recording, const struct place *place)
{
	const char *symbol =
		recording_text(recording, recording->names.bodies.items[place->body].symbol);

	return g_str_has_suffix(symbol, "@plt") || !strcmp(symbol, PLT_NAME);
}

static void weigh_place(const struct recording *recording, const struct place *place,
			uint64_t samples, uint64_t reasons, struct losses *losses)
{
	const struct names *names = &recording->names;
	enum reason inlines = first_reason(reasons, FIRST_INLINE_REASON, FIRST_CODE_REASON);

	if (place->reason) {
		add_loss(losses, place->module,
			 reason_of_text(recording_text(recording, place->reason)), samples);
		/* Advice on a stripped file is no use while the wrong debug file is there. */
		if (reasons & reason_bit(REASON_OTHER_DEBUG_FILE))
			add_loss(losses, place->module, REASON_OTHER_DEBUG_FILE, samples);
		return;
	}
	if (!names->scopes.items[place->scope].file && !is_stub(recording, place))
		add_loss(losses, place->module,
			 first_reason(reasons, FIRST_LINE_REASON, FIRST_INLINE_REASON), samples);
	if (!names->bodies.items[place->body].code_size)
		add_loss(losses, place->module, first_reason(reasons, FIRST_CODE_REASON, REASONS),
			 samples);
	add_loss(losses, place->module, inlines, samples);
}

static int heaviest_first(const void *left, const void *right)
{
	const struct loss *a = left, *b = right;

	return COMPARE(b->samples, a->samples) ?: COMPARE(a->module, b->module);
}

/* Lists the modules that have one reason and one remedy, and returns their samples. */
static uint64_t list_modules(const struct recording *recording, const struct losses *losses,
			     enum reason reason, enum toolchain toolchain, brief_list *list)
{
	g_autoptr(GHashTable) listed = g_hash_table_new(g_str_hash, g_str_equal);
	uint64_t samples = 0;

	for_each(loss, &losses->rows) {
		const char *path =
			recording_text(recording, recording->modules.items[loss->module].path);
		const char *name = *path ? basename(path) : "[unknown]";
		enum toolchain own = losses->modules[loss->module].toolchain;

		if (loss->reason != reason ||
		    toolchain != (own_remedies[reason][own] ? own : TOOLCHAIN_USUAL))
			continue;
		samples += loss->samples;
		if (g_hash_table_add(listed, (char *)name))
			brief_list_add(list, name);
	}
	return samples;
}

static void write_note(struct recording *recording, const struct losses *losses, enum reason reason,
		       enum toolchain toolchain, uint64_t total)
{
	brief_list list = { 0 };
	double share = (double)list_modules(recording, losses, reason, toolchain, &list) /
		       (double)MAX(total, 1);
	g_autofree char *modules = brief_list_finish(&list);
	bool is_common = (reason >= REASON_NO_KERNEL_DWARF && reason < FIRST_INLINE_REASON) ||
			 reason >= FIRST_CODE_REASON;
	const char *topic = !is_common ? "names" : reason >= FIRST_CODE_REASON ? "code" : "lines";
	const char *what = reason >= FIRST_CODE_REASON	   ? "No code or skid correction"
			   : reason >= FIRST_INLINE_REASON ? "Inlined frames are missing"
			   : reason >= FIRST_LINE_REASON   ? "No source lines"
							   : "No names";
	char amount[32] = "callers only";

	if (!modules || (is_common && share < noteworthy))
		return;
	if (share > 0)
		g_snprintf(amount, sizeof(amount), "%s%.1f%% of samples",
			   share < 0.001 ? "under " : "", 100 * MAX(share, 0.001));

	g_autofree char *remedy = remedy_for(recording, reason, toolchain);

	note_add(recording, topic, "%s in %s (%s): %s. %s", what, modules, amount,
		 explanations[reason].text, remedy);
}

void reasons_write_notes(struct recording *recording, const struct usage *usage,
			 const struct module_reasons *reasons)
{
	struct losses losses = { .modules = reasons };

	for (uint32_t i = 1; i < usage->count; i++) {
		const struct place *place = &recording->names.places.items[i];

		if (usage->locations[i].samples || usage->locations[i].beneath)
			weigh_place(recording, place, usage->locations[i].samples,
				    reasons[recording->locations.items[i].module].set, &losses);
	}
	array_sort(&losses.rows, heaviest_first);
	notes_withdraw(recording, "names");
	notes_withdraw(recording, "lines");
	notes_withdraw(recording, "code");
	for (enum reason reason = REASON_NONE + 1; reason < REASONS; reason++)
		for (enum toolchain toolchain = 0; toolchain < TOOLCHAINS; toolchain++)
			write_note(recording, &losses, reason, toolchain, usage->samples);
	table_free(&losses.rows);
}
