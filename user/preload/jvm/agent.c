// SPDX-License-Identifier: MIT
/* A JVMTI agent that writes compiled code, with its lines and inlined frames, to a jitdump. */
#include <elf.h>
#include <fcntl.h>
#include <jvmti.h>
#include <limits.h>
#include <pthread.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "formats/jitdump.h"
#include "formats/jvm_contract.h"

/* It needs jvmti.h first. */
#include <jvmticmlr.h>

/* What the JVM knows of a method, asked for once. */
struct method {
	jmethodID id;
	uint32_t number; /* of its JITDUMP_FUNCTION record */
	char *name; /* as in the JVM's own perf map: "int a.B.method(int, java.lang.String)" */
	jint line_count;
	jvmtiLineNumberEntry *lines;
};

/* A record is put together in memory. Records may nest: the inner one is written first. */
struct dump_record {
	FILE *out; /* NULL if there was no memory */
	char *bytes;
	size_t size;
};

/* Once the agent is loaded, this guards all its state. */
static pthread_mutex_t method_lock = PTHREAD_MUTEX_INITIALIZER;
static int dump = -1;

static bool dump_open(const char *directory)
{
	struct jitdump_header header = { .magic = JITDUMP_MAGIC,
					 .version = JITDUMP_VERSION,
					 .size = sizeof(header),
					 .machine = EM_X86_64,
					 .pid = getpid(),
					 .time = clock_now() };
	char path[PATH_MAX];

	/* Containers repeat pids, so the name has a random part too. */
	snprintf(path, sizeof(path), "%s/jit-%d-XXXXXX.dump", directory, getpid());
	dump = mkostemps(path, strlen(".dump"), O_CLOEXEC);

	/* An executable mapping is how a profiler learns of the file. */
	return dump >= 0 && write(dump, &header, sizeof(header)) == sizeof(header) &&
	       mmap(NULL, sizeof(header), PROT_READ | PROT_EXEC, MAP_PRIVATE, dump, 0) !=
		       MAP_FAILED;
}

static void dump_add(struct dump_record *record, const void *bytes, size_t size)
{
	if (record->out)
		fwrite(bytes, 1, size, record->out);
}

static void dump_begin(struct dump_record *record, enum jitdump_type type)
{
	struct jitdump_record head = { .type = type, .time = clock_now() };

	*record = (struct dump_record){ 0 };
	record->out = open_memstream(&record->bytes, &record->size);
	dump_add(record, &head, sizeof(head));
}

static void dump_add_number(struct dump_record *record, uint32_t number)
{
	dump_add(record, &number, sizeof(number));
}

static void dump_add_text(struct dump_record *record, const char *text)
{
	dump_add(record, text, strlen(text) + 1);
}

/* Writes the record at once, so that it survives however the JVM ends, and frees it. */
static void dump_end(struct dump_record *record)
{
	bool written = record->out && !ferror(record->out);

	written = record->out && !fclose(record->out) && written && record->bytes;
	if (written) {
		((struct jitdump_record *)record->bytes)->size = record->size;
		written = write(dump, record->bytes, record->size) == (ssize_t)record->size;
	}
	/* Records depend on those before them, so none may follow a lost one. */
	if (!written && dump >= 0) {
		close(dump);
		dump = -1;
	}
	free(record->bytes);
}

static void dump_code(const char *name, const void *code, size_t size)
{
	static uint64_t count;
	struct jitdump_load load = { .pid = getpid(),
				     .tid = gettid(),
				     .mapped_address = (uintptr_t)code,
				     .address = (uintptr_t)code,
				     .size = size,
				     .index = count++ };
	struct dump_record record;

	dump_begin(&record, JITDUMP_LOAD);
	dump_add(&record, &load, sizeof(load));
	dump_add_text(&record, name);
	dump_add(&record, code, size);
	dump_end(&record);
}

enum { MOST_ROOTS = 16 };

static char *roots[MOST_ROOTS];
static unsigned root_count;

static void add_root(const char *base, const char *layout)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s/.", base, layout);
	if (root_count < MOST_ROOTS && (roots[root_count] = realpath(path, NULL)))
		root_count++;
}

static void list_roots(jvmtiEnv *jvmti)
{
	static const char *const from_here[] = { ".", "src", "src/main/java", "src/test/java" };
	/* Beside the sources, and where Maven and Gradle put them. */
	static const char *const from_classes[] = { ".", "../../src/main/java",
						    "../../../../src/main/java" };
	char *class_path = NULL, *rest, *entry;

	(*jvmti)->GetSystemProperty(jvmti, "java.class.path", &class_path);
	for (rest = class_path; (entry = strsep(&rest, ":"));)
		for (size_t i = 0; *entry && i < sizeof(from_classes) / sizeof(*from_classes); i++)
			add_root(entry, from_classes[i]);
	(*jvmti)->Deallocate(jvmti, (unsigned char *)class_path);
	for (size_t i = 0; i < sizeof(from_here) / sizeof(*from_here); i++)
		add_root(".", from_here[i]);
}

/* Looks for a path such as "a/b/C.java" in the usual layouts, near the classes and from here. */
static bool source_find(jvmtiEnv *jvmti, const char *relative, char found[PATH_MAX])
{
	if (!strncmp(relative, "java/", 5) || !strncmp(relative, "jdk/", 4))
		return false;
	if (!root_count)
		list_roots(jvmti);
	for (unsigned i = 0; i < root_count; i++)
		if (snprintf(found, PATH_MAX, "%s/%s", roots[i], relative) < PATH_MAX &&
		    !access(found, R_OK))
			return true;
	return false;
}

/* Prints the type that a descriptor begins with, and returns the rest. */
static const char *print_type(FILE *out, const char *descriptor)
{
	static const char letters[] = "ZBCSIJFDV";
	static const char *const primitives[] = { "boolean", "byte",  "char",	"short", "int",
						  "long",    "float", "double", "void" };
	size_t rank = strspn(descriptor, "[");
	const char *at = descriptor + rank, *letter = strchr(letters, *at);

	if (!*at)
		return at;
	if (letter)
		fputs(primitives[letter - letters], out);
	else
		while (at[1] && *++at != ';')
			fputc(*at == '/' ? '.' : *at, out);
	while (rank--)
		fputs("[]", out);
	return at + 1;
}

static char *spell_name(const char *type, const char *name, const char *signature)
{
	const char *close = strchr(signature, ')');
	char *text = NULL;
	size_t size;
	FILE *out = close ? open_memstream(&text, &size) : NULL;

	if (!out)
		return NULL;
	print_type(out, close + 1);
	fputc(' ', out);
	print_type(out, type);
	fprintf(out, ".%s(", name);
	for (const char *at = signature + 1; at < close;) {
		fputs(at > signature + 1 ? ", " : "", out);
		at = print_type(out, at);
	}
	fputc(')', out);
	fclose(out);
	return text;
}

/* A class knows only its file's last name; the directory is its package. */
static void write_function(jvmtiEnv *jvmti, const char *name, const char *type, const char *file)
{
	struct dump_record record;
	const char *slash = strrchr(type, '/');
	char relative[PATH_MAX] = "", found[PATH_MAX];

	if (file)
		snprintf(relative, sizeof(relative), "%.*s%s", slash ? (int)(slash - type) : 0,
			 type + 1, file);
	dump_begin(&record, JITDUMP_FUNCTION);
	dump_add_text(&record, name);
	dump_add_text(&record, file && source_find(jvmti, relative, found) ? found : relative);
	dump_end(&record);
}

static void describe(jvmtiEnv *jvmti, struct method *method)
{
	static uint32_t count;
	char *type = NULL, *name = NULL, *signature = NULL, *file = NULL;
	jclass class;

	if (!(*jvmti)->GetMethodDeclaringClass(jvmti, method->id, &class) &&
	    !(*jvmti)->GetClassSignature(jvmti, class, &type, NULL) &&
	    !(*jvmti)->GetMethodName(jvmti, method->id, &name, &signature, NULL) &&
	    (method->name = spell_name(type, name, signature))) {
		(*jvmti)->GetSourceFileName(jvmti, class, &file);
		if ((*jvmti)->GetLineNumberTable(jvmti, method->id, &method->line_count,
						 &method->lines))
			method->line_count = 0;
		method->number = count++;
		write_function(jvmti, method->name, type, file);
	}

	char *texts[] = { type, name, signature, file };

	for (size_t i = 0; i < sizeof(texts) / sizeof(*texts); i++)
		(*jvmti)->Deallocate(jvmti, (unsigned char *)texts[i]);
}

static int by_id(const void *a, const void *b)
{
	uintptr_t first = (uintptr_t)((const struct method *)a)->id;
	uintptr_t second = (uintptr_t)((const struct method *)b)->id;

	return (first > second) - (first < second);
}

/* NULL if the JVM cannot say. The first call for a method writes its record. */
static const struct method *method_find(jvmtiEnv *jvmti, jmethodID id)
{
	static void *known;
	struct method **found = tfind(&(struct method){ .id = id }, &known, by_id);
	struct method *method = found ? *found : calloc(1, sizeof(*method));

	if (found || !method)
		return method;
	method->id = id;
	describe(jvmti, method);
	if (method->name && tsearch(method, &known, by_id))
		return method;
	free(method->name);
	free(method);
	return NULL;
}

/* The table need not be in order. Code for a method's entry has a negative index. */
static uint32_t method_line(const struct method *method, jint bytecode)
{
	const jvmtiLineNumberEntry *best = NULL;

	for (jint i = 0; i < method->line_count; i++)
		if (method->lines[i].start_location <= (bytecode < 0 ? 0 : bytecode) &&
		    (!best || method->lines[i].start_location > best->start_location))
			best = &method->lines[i];
	return best ? best->line_number : 0;
}

/* An entry describes the code that ends at its pc. */
static void write_frames(jvmtiEnv *jvmti, const jvmtiCompiledMethodLoadInlineRecord *inlining,
			 const char *code)
{
	struct dump_record record;

	dump_begin(&record, JITDUMP_FRAMES);
	for (const PCStackInfo *stack = inlining->pcinfo;
	     stack < inlining->pcinfo + inlining->numpcs; stack++) {
		dump_add_number(&record, (const char *)stack->pc - code);
		dump_add_number(&record, stack->numstackframes);
		for (jint i = 0; i < stack->numstackframes; i++) {
			const struct method *method = method_find(jvmti, stack->methods[i]);

			dump_add_number(&record, method ? method->number : UINT32_MAX);
			dump_add_number(&record, method ? method_line(method, stack->bcis[i]) : 0);
		}
	}
	dump_end(&record);
}

static void JNICALL on_method(jvmtiEnv *jvmti, jmethodID id, jint size, const void *code,
			      jint map_length, const jvmtiAddrLocationMap *map, const void *records)
{
	pthread_mutex_lock(&method_lock);

	const struct method *method = method_find(jvmti, id);

	for (const jvmtiCompiledMethodLoadRecordHeader *record = records; method && record;
	     record = record->next)
		if (record->kind == JVMTI_CMLR_INLINE_INFO)
			write_frames(jvmti, (const void *)record, code);
	if (method)
		dump_code(method->name, code, size);
	pthread_mutex_unlock(&method_lock);
}

static void JNICALL on_stub(jvmtiEnv *jvmti, const char *name, const void *code, jint size)
{
	pthread_mutex_lock(&method_lock);
	dump_code(name, code, size);
	pthread_mutex_unlock(&method_lock);
}

/* Methods are reported only once the JVM is up, by when it has compiled some. */
static void JNICALL on_start(jvmtiEnv *jvmti, JNIEnv *jni, jthread thread)
{
	(*jvmti)->GenerateEvents(jvmti, JVMTI_EVENT_COMPILED_METHOD_LOAD);
}

/* Its option is the directory to write in. It never fails, since that would stop the JVM. */
JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *machine, char *options, void *reserved)
{
	static const jvmtiEvent events[] = { JVMTI_EVENT_COMPILED_METHOD_LOAD,
					     JVMTI_EVENT_DYNAMIC_CODE_GENERATED,
					     JVMTI_EVENT_VM_INIT };
	jvmtiCapabilities capabilities = { .can_generate_compiled_method_load_events = 1,
					   .can_get_source_file_name = 1,
					   .can_get_line_numbers = 1 };
	jvmtiEventCallbacks callbacks = { .CompiledMethodLoad = on_method,
					  .DynamicCodeGenerated = on_stub,
					  .VMInit = on_start };
	static int loads;
	jvmtiEnv *jvmti;

	if (options && !strcmp(options, JVM_TRIAL_OPTION))
		_exit(JVM_TRIAL_PASSED);
	/* A JVM may hand its own options on to one that is told of us anyway, as JMH does. */
	if (loads++)
		return JNI_OK;
	if (!options || (*machine)->GetEnv(machine, (void **)&jvmti, JVMTI_VERSION_1_0) ||
	    (*jvmti)->AddCapabilities(jvmti, &capabilities) || !dump_open(options))
		return JNI_OK;
	(*jvmti)->SetEventCallbacks(jvmti, &callbacks, sizeof(callbacks));
	for (size_t i = 0; i < sizeof(events) / sizeof(*events); i++)
		(*jvmti)->SetEventNotificationMode(jvmti, JVMTI_ENABLE, events[i], NULL);
	return JNI_OK;
}
