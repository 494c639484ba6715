#include "resolve/dotnet/method_name.h"

/* Whole words and what they become; of two that begin alike, the longer comes first. */
static const struct {
	const char *word, *spelling;
} spellings[] = {
	{ "value class", "" },
	{ "valuetype", "" },
	{ "class", "" },
	{ "required_modifier", NULL },
	{ "optional_modifier", NULL },
	{ "native unsigned int", "nuint" },
	{ "native uint", "nuint" },
	{ "native int", "nint" },
	{ "unsigned int8", "byte" },
	{ "unsigned int16", "ushort" },
	{ "unsigned int32", "uint" },
	{ "unsigned int64", "ulong" },
	{ "unsigned int", "nuint" },
	{ "int", "nint" },
	{ "int8", "sbyte" },
	{ "int16", "short" },
	{ "int32", "int" },
	{ "int64", "long" },
	{ "uint8", "byte" },
	{ "uint16", "ushort" },
	{ "uint32", "uint" },
	{ "uint64", "ulong" },
	{ "float32", "float" },
	{ "float64", "double" },
	{ "wchar", "char" },
	{ "refany", "typedref" },
	{ "System.String", "string" },
	{ "System.Object", "object" },
};

static const char separators[] = " ,()[]<>&*";

/* Just past the parenthesis that closes the next one that opens. */
static const char *skip_parentheses(const char *at)
{
	for (int depth = 0; *at; at++) {
		depth += (*at == '(') - (*at == ')');
		if (*at == ')' && depth <= 0)
			return at + 1;
	}
	return at;
}

static bool begins_with_word(const char *text, const char *word)
{
	return g_str_has_prefix(text, word) && strchr(separators, text[strlen(word)]);
}

/* "[Assembly]" before a type goes; an array keeps only its rank. */
static const char *append_brackets(GString *name, const char *at)
{
	const char *end = strchrnul(at, ']');

	if (!g_ascii_isalpha(at[1]) && at[1] != '_') {
		g_string_append_c(name, '[');
		for (; at < end; at++)
			g_string_append(name, *at == ',' ? "," : "");
		g_string_append_c(name, ']');
	}
	return *end ? end + 1 : end;
}

/* A type loses its namespace, its enclosing types and the count of its type parameters. */
static const char *append_type(GString *name, const char *at)
{
	const char *end = at + strcspn(at, separators), *start = end;

	while (start > at && !strchr("./+", start[-1]))
		start--;

	const char *count = memchr(start, '`', end - start);

	g_string_append_len(name, start, (count ? count : end) - start);
	return end;
}

static const char *append_word(GString *name, const char *at)
{
	if (begins_with_word(at, "modreq") || begins_with_word(at, "modopt"))
		return skip_parentheses(at);
	if (begins_with_word(at, "method") || begins_with_word(at, "fnptr")) {
		g_string_append(name, "delegate*");
		return skip_parentheses(at);
	}
	for (size_t i = 0; i < G_N_ELEMENTS(spellings); i++) {
		if (!begins_with_word(at, spellings[i].word))
			continue;
		at += strlen(spellings[i].word);
		if (spellings[i].spelling) {
			g_string_append(name, spellings[i].spelling);
			return at;
		}
		at += strspn(at, " ");
		return at + strcspn(at, separators);
	}
	return append_type(name, at);
}

/* The parenthesis that the last one closes. */
static const char *find_parameters(const char *signature)
{
	int depth = 0;

	for (const char *at = signature + strlen(signature); at > signature;) {
		at--;
		depth += (*at == ')') - (*at == '(');
		if (*at == '(' && depth <= 0)
			return at;
	}
	return "()";
}

char *managed_name(const char *type, const char *method, const char *signature)
{
	GString *name = g_string_new_len(type, strcspn(type, "["));

	g_string_append_printf(name, ".%s", method);
	for (const char *at = find_parameters(signature); *at;) {
		if (*at == '[')
			at = append_brackets(name, at);
		else if (!strchr(separators, *at))
			at = append_word(name, at);
		else if (*at++ != ' ')
			g_string_append_printf(name, at[-1] == ',' ? "%c " : "%c", at[-1]);
	}
	return g_string_free(name, FALSE);
}

enum {
	ELEMENT_POINTER = 0x0f,
	ELEMENT_REFERENCE = 0x10,
	ELEMENT_TYPE_PARAMETER = 0x13,
	ELEMENT_ARRAY = 0x14,
	ELEMENT_FUNCTION = 0x1b,
	ELEMENT_VECTOR = 0x1d,
	ELEMENT_METHOD_PARAMETER = 0x1e,
	ELEMENT_REQUIRED_MODIFIER = 0x1f,
	ELEMENT_OPTIONAL_MODIFIER = 0x20,
	ELEMENT_PARAMETER_ROW = 0x3b,
	ELEMENT_NATIVE_LAYOUT = 0x3d,
	ELEMENT_OTHER_MODULE = 0x3f,
};
enum { METHOD_IS_GENERIC = 0x10, MOST_NESTING = 32, MOST_RANK = 32, MOST_TEXT = 4096 };

/* Types are spelled as the runtime spells them in a perf map. */
static const char *const primitives[] = {
	[0x01] = "void",	[0x02] = "bool",   [0x03] = "char",	[0x04] = "int8",
	[0x05] = "uint8",	[0x06] = "int16",  [0x07] = "uint16",	[0x08] = "int32",
	[0x09] = "uint32",	[0x0a] = "int64",  [0x0b] = "uint64",	[0x0c] = "float32",
	[0x0d] = "float64",	[0x0e] = "string", [0x16] = "typedref", [0x18] = "native int",
	[0x19] = "native uint", [0x1c] = "object",
};

struct printer {
	struct cursor *signature;
	const struct metadata *metadata;
	GString *text; /* NULL while skipping */
	unsigned depth;
};

static void put(struct printer *printer, const char *text)
{
	if (printer->text && printer->text->len < MOST_TEXT)
		g_string_append(printer->text, text);
}

static void put_number(struct printer *printer, const char *prefix)
{
	char text[16];

	g_snprintf(text, sizeof(text), "%s%u", prefix, metadata_unsigned(printer->signature));
	put(printer, text);
}

static void put_named_type(struct printer *printer)
{
	uint32_t token = metadata_unsigned(printer->signature);
	enum metadata_table table = token & 3 ? TYPE_REFS : TYPES;

	if (printer->text && !(token & 2))
		put(printer,
		    metadata_string(printer->metadata, metadata_cell(printer->metadata, table,
								     token >> 2, TYPE_NAME)));
}

static void put_type(struct printer *printer);

static void put_types(struct printer *printer, uint32_t count, const char *open, const char *close)
{
	put(printer, open);
	for (uint32_t i = 0; i < count && !printer->signature->overrun; i++) {
		put(printer, i ? "," : "");
		put_type(printer);
	}
	put(printer, close);
}

static void put_parameters(struct printer *printer)
{
	if (cursor_u8(printer->signature) & METHOD_IS_GENERIC)
		metadata_unsigned(printer->signature);

	uint32_t count = metadata_unsigned(printer->signature);
	struct printer result = { .signature = printer->signature, .depth = printer->depth };

	put_type(&result);
	put_types(printer, count, "(", ")");
}

static void put_array_shape(struct printer *printer)
{
	struct cursor *signature = printer->signature;
	uint32_t rank = metadata_unsigned(signature);

	for (int sizes_then_bounds = 0; sizes_then_bounds < 2; sizes_then_bounds++)
		for (uint32_t n = metadata_unsigned(signature); n && !signature->overrun; n--)
			metadata_unsigned(signature);
	put(printer, "[");
	for (uint32_t i = 1; i < MIN(rank, MOST_RANK); i++)
		put(printer, ",");
	put(printer, "]");
}

static void put_element(struct printer *printer, uint8_t element)
{
	switch (element) {
	case ELEMENT_POINTER:
	case ELEMENT_REFERENCE:
	case ELEMENT_VECTOR:
		put_type(printer);
		put(printer, element == ELEMENT_POINTER	 ? "*"
			     : element == ELEMENT_VECTOR ? "[]"
							 : "&");
		break;
	case ELEMENT_VALUE_TYPE:
	case ELEMENT_CLASS:
		put_named_type(printer);
		break;
	case ELEMENT_TYPE_PARAMETER:
	case ELEMENT_PARAMETER_ROW:
	case ELEMENT_METHOD_PARAMETER:
		put_number(printer, element == ELEMENT_METHOD_PARAMETER ? "!!" : "!");
		break;
	case ELEMENT_ARRAY:
		put_type(printer);
		put_array_shape(printer);
		break;
	case ELEMENT_GENERIC:
		put_type(printer);
		put_types(printer, metadata_unsigned(printer->signature), "<", ">");
		break;
	case ELEMENT_FUNCTION:
		put(printer, "method *");
		put_parameters(printer);
		break;
	case ELEMENT_REQUIRED_MODIFIER:
	case ELEMENT_OPTIONAL_MODIFIER:
	case ELEMENT_OTHER_MODULE:
		metadata_unsigned(printer->signature);
		put_type(printer);
		break;
	case ELEMENT_NATIVE_LAYOUT:
		put_type(printer);
		break;
	default:
		if (element < G_N_ELEMENTS(primitives) && primitives[element])
			put(printer, primitives[element]);
	}
}

static void put_type(struct printer *printer)
{
	if (++printer->depth > MOST_NESTING)
		cursor_take(printer->signature, UINT64_MAX);
	else
		put_element(printer, cursor_u8(printer->signature));
	printer->depth--;
}

void signature_skip_type(struct cursor *signature)
{
	put_type(&(struct printer){ .signature = signature });
}

uint32_t signature_owner(const struct metadata *metadata, uint32_t method)
{
	return metadata_search(metadata, TYPES, TYPE_FIRST_METHOD, method);
}

static void put_full_type_name(struct printer *printer, uint32_t type, unsigned depth)
{
	const struct metadata *metadata = printer->metadata;
	uint32_t nesting = metadata_search(metadata, NESTINGS, NESTING_INNER, type);
	const char *space =
		metadata_string(metadata, metadata_cell(metadata, TYPES, type, TYPE_NAMESPACE));

	if (depth < MOST_NESTING &&
	    metadata_cell(metadata, NESTINGS, nesting, NESTING_INNER) == type) {
		put_full_type_name(printer,
				   metadata_cell(metadata, NESTINGS, nesting, NESTING_OUTER),
				   depth + 1);
		put(printer, "+");
	}
	put(printer, space);
	put(printer, *space ? "." : "");
	put(printer, metadata_string(metadata, metadata_cell(metadata, TYPES, type, TYPE_NAME)));
}

char *signature_method_name(const struct metadata *metadata, uint32_t method)
{
	struct cursor signature =
		metadata_blob(metadata, metadata_cell(metadata, METHODS, method, METHOD_SIGNATURE));
	const char *name =
		metadata_string(metadata, metadata_cell(metadata, METHODS, method, METHOD_NAME));
	g_autoptr(GString) type = g_string_new(NULL);
	g_autoptr(GString) parameters = g_string_new(NULL);

	put_full_type_name(&(struct printer){ .metadata = metadata, .text = type },
			   signature_owner(metadata, method), 0);
	put_parameters(&(struct printer){
		.signature = &signature, .metadata = metadata, .text = parameters });
	return managed_name(type->str, name, parameters->str);
}
