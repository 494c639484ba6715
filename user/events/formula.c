/* A formula is sums of products of names, numbers and brackets, with a space between each. */
#include "events/formula.h"

#include <math.h>
#include <string.h>

/* A value is shown if its standard error is within this share of it, or within its tolerance. */
#define LARGEST_RELATIVE_ERROR 0.2

struct evaluator {
	const term_list *terms;
	const char *modes;
	const struct term *raised; /* by its standard error; or NULL */
	const char *at;
	bool missing;
};

static bool evaluate(const struct metric *metric, struct evaluator evaluator, double *result);
static double sum(struct evaluator *evaluator);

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

static double look_up(struct evaluator *evaluator, const char *word, size_t length)
{
	double result = 0;

	for_each(term, evaluator->terms)
		if (is_named(term->name, word, length, evaluator->modes))
			return term->value + (term == evaluator->raised ? term->error : 0);
	for_each(metric, all_metrics())
		if (is_named(metric->name, word, length, "") &&
		    evaluate(metric, *evaluator, &result))
			return result;
	evaluator->missing = true;
	return result;
}

static void skip_word(struct evaluator *evaluator)
{
	evaluator->at += strcspn(evaluator->at, " ");
	evaluator->at += strspn(evaluator->at, " ");
}

static double operand(struct evaluator *evaluator)
{
	const char *word = evaluator->at;

	skip_word(evaluator);
	if (g_ascii_isdigit(*word))
		return g_ascii_strtod(word, NULL);
	if (*word != '(')
		return look_up(evaluator, word, strcspn(word, " "));

	double inner = sum(evaluator);

	skip_word(evaluator);
	return inner;
}

static double product(struct evaluator *evaluator)
{
	double value = operand(evaluator);

	while (*evaluator->at == '*' || *evaluator->at == '/') {
		bool divides = *evaluator->at == '/';

		skip_word(evaluator);
		value = divides ? value / operand(evaluator) : value * operand(evaluator);
	}
	return value;
}

static double sum(struct evaluator *evaluator)
{
	double value = product(evaluator);

	while (*evaluator->at == '+' || *evaluator->at == '-') {
		int sign = *evaluator->at == '+' ? 1 : -1;

		skip_word(evaluator);
		value += sign * product(evaluator);
	}
	return value;
}

static bool evaluate(const struct metric *metric, struct evaluator evaluator, double *result)
{
	json_t *formula;
	size_t i;

	json_array_foreach(metric->formulas, i, formula) {
		evaluator.at = json_string_value(formula);
		evaluator.missing = false;
		*result = sum(&evaluator);
		if (!evaluator.missing)
			return true;
	}
	return false;
}

/* The terms err independently, so the moves that each can cause add up as squares. */
static double error_of(const struct metric *metric, struct evaluator evaluator, double value)
{
	double squares = 0, moved = value;

	for_each(term, evaluator.terms) {
		evaluator.raised = term;
		if (term->error && evaluate(metric, evaluator, &moved))
			squares += pow(moved - value, 2);
	}
	return sqrt(squares);
}

static struct reading read_metric(const struct metric *metric, const term_list *terms)
{
	static const char *const modes[] = { "", ":u", ":k" };
	double value = 0;

	for (size_t i = 0; !metric->hidden && i < G_N_ELEMENTS(modes); i++) {
		struct evaluator evaluator = { .terms = terms, .modes = modes[i] };

		if (!evaluate(metric, evaluator, &value))
			continue;

		double error = isfinite(value) ? error_of(metric, evaluator, value) : INFINITY;
		bool shown = isfinite(value) &&
			     error <= MAX(LARGEST_RELATIVE_ERROR * value, metric->tolerance);

		/* Estimates of a part and its whole can cross. */
		value = CLAMP(value, 0, strcmp(metric->unit, "%") ? INFINITY : 100);
		return (struct reading){ .possible = true,
					 .shown = shown,
					 .bad = shown && metric->meaning &&
						value - 2 * error > metric->bad_above,
					 .value = value };
	}
	return (struct reading){ 0 };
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
