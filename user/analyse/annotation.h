/*
 * Functions with their samples on each source line and instruction, from the stored code of one or
 * more recordings. An annotator lists the functions; an annotation is one of them worked out.
 * Strings belong to the recordings, and are as the profiled program spelled them.
 */
#pragma once

#include "analyse/code_totals.h"
#include "x86/instruction.h"

/* An event that has samples in one recording. */
struct annotation_column {
	const char *event;
	uint32_t recording, event_type;
	enum event_unit unit;
	struct total total;
	bool corrected; /* its raw counts may differ */
};

/* A function, matched by its names across the recordings. */
struct listed_function {
	const char *name, *module;
	const char *file; /* as in struct full_name */
	unsigned line;
	uint32_t *rows; /* its row in each recording, or 0 */
	struct tally *tallies; /* for each column */
	double rank; /* its greatest share of any column */
	double own_share; /* the same of code_totals' `own_weights` */
	char *label; /* for people: the name, or a stand-in if that is empty */
};

typedef TABLE(struct label) label_table;

struct annotator {
	ARRAY(struct code_totals) totals; /* one for each recording */
	ARRAY(struct annotation_column) columns;
	ARRAY(struct listed_function)
	functions; /* all that are in stacks; by `own_share`, then by `rank` */
	ARRAY(label_table) labels; /* a copy of each recording's, made when first needed */
	struct decoder *decoders[2];
	bool shortens_names; /* of what instructions refer to, and of inlined functions */
};

/* NULL if the samples are damaged. */
struct annotator *annotator_new(const struct profile *profile, GError **error);
void annotator_free(struct annotator *annotator);
typedef struct annotator annotator_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(annotator_t, annotator_free)

/* Whether samples fell in the function itself, before or after correction. */
bool annotator_is_sampled(const struct annotator *annotator, const struct listed_function *listed);

/* Marks the functions of that name or, failing those, the ones that it was inlined into. */
bool annotator_mark(const struct annotator *annotator, const char *typed, bool *marks);

/* One version of a source file: recordings share it only if it was the same in both. */
struct annotated_file {
	const char *path;
	uint32_t recording, module, string; /* where to ask for its text */
	const char *hash;
	enum rank rank; /* the highest of its lines */
	uint32_t declared_at; /* the function's first line, if it is declared here */
};

/* A line that has code or samples. */
struct annotated_line {
	uint32_t file, line;
	uint32_t tallies; /* see annotation_tallies */
};

struct annotated_instruction {
	uint64_t address;
	struct instruction instruction;
	uint32_t part;
	uint32_t file, line; /* line 0 is unknown */
	const char *inlined; /* the innermost inlined function, or NULL */
	bool folded; /* it is library code, and those are of the line that uses it */
	uint32_t tallies;
};

/* A range of the function's code: all of it, its cold part, a JIT tier, or another build. */
struct annotated_part {
	const struct body *body; /* body->code_size is 0 if the code was not kept */
	uint32_t recording; /* the first that has it */
	const char *symbol, *tier;
	uint32_t first, end; /* its instructions; without code, those that have samples */
};

struct annotation {
	struct annotator *annotator;
	const struct listed_function *listed;
	ARRAY(struct annotated_file) files; /* the function's own comes first */
	ARRAY(struct annotated_line) lines; /* by file and line */
	ARRAY(struct annotated_part) parts;
	GHashTable *parts_by_body; /* 1 + the position */
	ARRAY(struct annotated_instruction) instructions;
	ARRAY(struct tally) tallies;
};

void annotation_init(struct annotation *annotation, struct annotator *annotator,
		     const struct listed_function *listed);
void annotation_free(struct annotation *annotation);
typedef struct annotation annotation_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(annotation_t, annotation_free)

/* A row's tally for each column. Rows with no samples have `tallies` 0, which gives zeros. */
static inline const struct tally *annotation_tallies(const struct annotation *annotation,
						     uint32_t tallies)
{
	return &annotation->tallies.items[tallies];
}

static inline const struct recording *annotator_recording(const struct annotator *annotator,
							  uint32_t n)
{
	return annotator->totals.items[n].recording;
}

/* The part that shows a body, perhaps another recording's copy; or NULL. */
const struct annotated_part *annotation_part(const struct annotation *annotation,
					     const struct body *body);

/* The row that a direct jump goes to within the annotation, or NULL. */
const struct annotated_instruction *annotation_target(const struct annotation *annotation,
						      const struct annotated_instruction *row);

/* Appends the name of a function or variable, short if the annotator says so. */
void annotator_append_name(const struct annotator *annotator, const char *name, GString *out);

/* Appends an instruction's text, and the name of what it refers to. */
void annotation_disassemble(const struct annotation *annotation,
			    const struct annotated_instruction *row, enum syntax syntax,
			    GString *out);
