/* What jansson lacks. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <math.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

/* A JSON string from bytes that may not be UTF-8. */
static inline json_t *json_text(const char *bytes)
{
	g_autofree char *valid = g_utf8_make_valid(bytes, -1);

	return json_string_nocheck(valid);
}

static inline json_t *json_text_or_null(const char *text)
{
	return text ? json_text(text) : json_null();
}

/* To three decimals, or to four digits if that is finer. */
static inline double json_rounded(double value)
{
	double scale = value && fabs(value) < 1 ? pow(10, 3 - floor(log10(fabs(value)))) : 1000;

	return round(value * scale) / scale;
}

static inline json_t *json_real_or_null(double value)
{
	return json_real(json_rounded(value)) ?: json_null();
}

/* An object's string, or "". */
static inline const char *json_member_text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

/* Appends a reference to `item`, unless the array has its equal. */
static inline void json_array_add_once(json_t *array, json_t *item)
{
	for (size_t i = 0; i < json_array_size(array); i++)
		if (json_equal(json_array_get(array, i), item))
			return;
	json_array_append(array, item);
}
