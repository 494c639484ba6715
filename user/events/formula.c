/* A formula is sums of products of names, numbers and brackets, with a space between each. */
#include "events/formula.h"

#include <math.h>
#include <string.h>

/* A value is shown if its standard error is within this share of it, or within its tolerance. */
#define LARGEST_RELATIVE_ERROR 0.2

struct evaluator {
	const term_list *terms;
	const char *modes;
	const char *at;
	bool missing;
};

static bool evaluate(const struct metric *metric, const term_list *terms, const char *modes,
		     struct quantity *result);
static struct quantity sum(struct evaluator *evaluator);

const char *term_name_of(const char *event)
{
	size_t length = strlen(event);
	bool one_mode = g_str_has_suffix(event, ":u") || g_str_has_suffix(event, ":k");
	g_autofree char *base = g_ascii_strdown(event, length - 2 * one_mode);
	g_autofree char *name =
		g_strconcat(builtin_first_name(base) ?: base, event + length - 2 * one_mode, NULL);

	return g_intern_string(name);
}

static bool is_named(const char *name, const char *word, size_t length, const char *suffix)
{
	return !strncmp(name, word, length) && !strcmp(name + length, suffix);
}

static struct quantity look_up(struct evaluator *evaluator, const char *word, size_t length)
{
	struct quantity result = { 0 };

	for_each(term, evaluator->terms)
		if (is_named(term->name, word, length, evaluator->modes))
			return term->quantity;
	for_each(metric, all_metrics())
		if (is_named(metric->name, word, length, "") &&
		    evaluate(metric, evaluator->terms, evaluator->modes, &result))
			return result;
	evaluator->missing = true;
	return result;
}

static void skip_word(struct evaluator *evaluator)
{
	evaluator->at += strcspn(evaluator->at, " ");
	evaluator->at += strspn(evaluator->at, " ");
}

static struct quantity operand(struct evaluator *evaluator)
{
	const char *word = evaluator->at;

	skip_word(evaluator);
	if (g_ascii_isdigit(*word))
		return (struct quantity){ g_ascii_strtod(word, NULL) };
	if (*word != '(')
		return look_up(evaluator, word, strcspn(word, " "));

	struct quantity inner = sum(evaluator);

	skip_word(evaluator);
	return inner;
}

static struct quantity product(struct evaluator *evaluator)
{
	struct quantity a = operand(evaluator);

	while (*evaluator->at == '*' || *evaluator->at == '/') {
		bool divides = *evaluator->at == '/';

		skip_word(evaluator);

		struct quantity b = operand(evaluator);

		if (divides)
			b = (struct quantity){ 1 / b.value, b.variance / pow(b.value, 4) };
		a = (struct quantity){ a.value * b.value, a.variance * b.value * b.value +
								  b.variance * a.value * a.value };
	}
	return a;
}

static struct quantity sum(struct evaluator *evaluator)
{
	struct quantity a = product(evaluator);

	while (*evaluator->at == '+' || *evaluator->at == '-') {
		int sign = *evaluator->at == '+' ? 1 : -1;

		skip_word(evaluator);

		struct quantity b = product(evaluator);

		a = (struct quantity){ a.value + sign * b.value, a.variance + b.variance };
	}
	return a;
}

static bool evaluate(const struct metric *metric, const term_list *terms, const char *modes,
		     struct quantity *result)
{
	json_t *formula;
	size_t i;

	json_array_foreach(metric->formulas, i, formula) {
		struct evaluator evaluator = { terms, modes, json_string_value(formula) };

		*result = sum(&evaluator);
		if (!evaluator.missing)
			return true;
	}
	return false;
}

static struct reading read_metric(const struct metric *metric, const term_list *terms)
{
	struct quantity result;

	if (metric->hidden ||
	    !(evaluate(metric, terms, "", &result) || evaluate(metric, terms, ":u", &result) ||
	      evaluate(metric, terms, ":k", &result)))
		return (struct reading){ 0 };

	double error = sqrt(result.variance);
	bool shown = isfinite(result.value) &&
		     error <= MAX(LARGEST_RELATIVE_ERROR * result.value, metric->tolerance);
	/* Estimates of a part and its whole can cross. */
	double value = CLAMP(result.value, 0, strcmp(metric->unit, "%") ? INFINITY : 100);

	return (struct reading){ true, shown,
				 shown && metric->meaning && value - 2 * error > metric->bad_above,
				 value };
}

void metrics_evaluate(const term_list *terms, struct reading *readings)
{
	const metric_list *metrics = all_metrics();

	for (unsigned i = 0; i < metrics->count; i++) {
		readings[i] = read_metric(&metrics->items[i], terms);
		for (unsigned coarse = 0; readings[i].bad && coarse < i; coarse++)
			if (!g_strcmp0(metrics->items[i].refines, metrics->items[coarse].name))
				readings[coarse].bad = false;
	}
}
