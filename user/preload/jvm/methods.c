// SPDX-License-Identifier: MIT
#include "preload/jvm/methods.h"

#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "preload/jvm/dump.h"
#include "preload/jvm/source.h"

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
	struct dump_record record = dump_begin(JITDUMP_FUNCTION);
	const char *slash = strrchr(type, '/');
	char relative[PATH_MAX] = "", found[PATH_MAX];

	if (file)
		snprintf(relative, sizeof(relative), "%.*s%s", slash ? (int)(slash - type) : 0,
			 type + 1, file);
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

const struct method *method_find(jvmtiEnv *jvmti, jmethodID id)
{
	static void *known;
	struct method **found = tfind(&(struct method){ id }, &known, by_id);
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
uint32_t method_line(const struct method *method, jint bytecode)
{
	const jvmtiLineNumberEntry *best = NULL;

	for (jint i = 0; i < method->line_count; i++)
		if (method->lines[i].start_location <= (bytecode < 0 ? 0 : bytecode) &&
		    (!best || method->lines[i].start_location > best->start_location))
			best = &method->lines[i];
	return best ? best->line_number : 0;
}
