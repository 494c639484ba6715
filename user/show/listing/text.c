/* A function's heading, and its source with samples on each line. */
#include "show/listing/page.h"

/* A range of source this short is shown whole. */
enum { SHORT_SOURCE = 60, NUMBER_WIDTH = 9 };

void listing_text_legend(const struct listing *listing, GString *out)
{
	bool corrected = false;

	for_each(column, &listing->annotator->columns)
		corrected |= column->corrected;
	listing_append_wrapped(
		out, STYLE_DIM,
		"Percentages are of all samples. Total adds what is called or inlined from a row.");
	if (listing->lacks_counts)
		listing_append_wrapped(
			out, STYLE_DIM,
			"Samples and Raw need a wider terminal, or fewer events or recordings.");
	if (corrected)
		listing_append_wrapped(
			out, STYLE_DIM,
			"Raw is before skid correction; ~ marks blame that is shared, and ? blame that is doubtful.");
}

static void fold(struct listing_page *page)
{
	page_figures(page, 0);
	page_end_row(page, 0, STYLE_DIM, "    ...");
}

static void source_row(struct listing_page *page, uint32_t file, uint32_t line, uint32_t tallies)
{
	page_figures(page, tallies);
	g_string_append_printf(page->out, "%*u  ", NUMBER_WIDTH - 2, line);
	page_end_row(page, NUMBER_WIDTH, page_heat(page, tallies),
		     listing_source_line(page->listing, page->annotation, file, line) ?: "");
}

/* The lines of one file that have code, and which lines around them are to be shown. */
struct passage {
	const struct annotated_line *first, *end;
	const struct annotated_line *next; /* the first that has not been passed */
	uint32_t printed; /* the last line number */
	uint32_t last; /* of the file; 0 if it cannot be read */
};

static void print_range(struct listing_page *page, struct passage *passage, uint32_t from,
			uint32_t to)
{
	uint32_t file = passage->first->file;

	if (passage->printed && from > passage->printed + 2 && passage->last)
		fold(page);
	else if (passage->printed && passage->last)
		from = passage->printed + 1;
	for (uint32_t line = MAX(from, passage->printed + 1); line && line <= to; line++) {
		while (passage->next < passage->end && passage->next->line < line)
			passage->next++;
		source_row(page, file, line,
			   passage->next < passage->end && passage->next->line == line
				   ? passage->next->tallies
				   : 0);
		passage->printed = line;
	}
}

/* The function's own lines: from its declaration, for as long as code follows closely. */
static uint32_t end_of_function(const struct passage *passage, uint32_t declared_at)
{
	uint32_t end = declared_at;

	for (const struct annotated_line *line = passage->first; line < passage->end; line++)
		if (line->line > end && line->line - end <= SHORT_SOURCE / 3)
			end = line->line;
	return MIN(end + 1, passage->last);
}

static void print_passage(struct listing_page *page, struct passage *passage, uint32_t declared_at)
{
	const struct listing *listing = page->listing;
	uint32_t context = passage->last ? listing->context : 0;
	uint32_t own_end = end_of_function(passage, declared_at);

	if (declared_at > passage->last)
		declared_at = 0;
	if (!listing->full && own_end - declared_at > SHORT_SOURCE)
		own_end = declared_at;
	for (const struct annotated_line *line = passage->first; line < passage->end; line++) {
		if (declared_at && line->line >= declared_at) {
			print_range(page, passage, declared_at, own_end);
			declared_at = 0;
		}
		if (line->tallies || listing->full)
			print_range(page, passage, line->line - MIN(line->line - 1, context),
				    line->line > passage->last
					    ? line->line
					    : MIN(line->line + context, passage->last));
	}
}

static void print_file(struct listing_page *page, struct passage *passage)
{
	const struct annotated_file *file = &page->annotation->files.items[passage->first->file];
	bool wanted = page->listing->full;

	for (const struct annotated_line *line = passage->first; line < passage->end; line++)
		wanted |= line->tallies != 0;
	if (!wanted)
		return;

	const struct listed_source *source = listing_source(page->listing, file);

	g_string_append_c(page->out, '\n');
	if (source->problem && !page->first)
		page_line(page, STYLE_DIM, "No source text: %s", source->problem);
	page_headings(page);
	g_string_append_printf(page->out, "%*s  ", NUMBER_WIDTH - 2, "Line");
	page_path(page, NUMBER_WIDTH, file->path);
	passage->last = source->count;
	print_passage(page, passage, file->declared_at);
}

static void print_files(struct listing_page *page, enum rank rank)
{
	const struct annotated_line *line = page->annotation->lines.items;

	for (uint32_t left = page->annotation->lines.count; left;) {
		struct passage passage = { .first = line, .next = line };

		for (; left && line->file == passage.first->file; left--)
			line++;
		passage.end = line;
		if (page->annotation->files.items[passage.first->file].rank == rank)
			print_file(page, &passage);
	}
}

static void print_title(struct listing_page *page)
{
	const struct listed_function *listed = page->annotation->listed;
	const struct annotator *annotator = page->annotation->annotator;

	page_line(page, STYLE_NAME, "%s  in %s", label_of(page->listing->titles, listed),
		  listed->module);
	for (uint32_t i = 0; i < annotator->columns.count; i++) {
		const struct annotation_column *column = &annotator->columns.items[i];
		g_autofree char *name = listing_column_name(annotator, i);
		struct total own = listed->tallies[i].self, all = listed->tallies[i].inclusive;
		g_autofree char *number = page->numbered ? g_strdup_printf("[%u] ", i + 1) : NULL;
		g_autofree char *with_calls =
			all.count == own.count ? NULL
					       : g_strdup_printf("; %.2f%% with what it calls",
								 total_percent(all, column->total));

		page_line(page, STYLE_PLAIN, "%s%.2f%% of %s: %s, %s sample%s%s", number ?: "",
			  total_percent(own, column->total), name,
			  format_weight(own.weight, column->unit).text, text_count(own.count).text,
			  own.count == 1 ? "" : "s", with_calls ?: "");
	}
}

static bool has_folded_samples(const struct annotation *annotation)
{
	for_each(row, &annotation->instructions)
		if (row->folded && row->tallies)
			return true;
	return false;
}

void listing_text(struct listing *listing, const struct annotation *annotation, GString *out)
{
	struct listing_page page;

	page_init(&page, listing, annotation, out);
	listing->lacks_counts |= page.brief;
	print_title(&page);
	if (!annotation->lines.count && listing->views != VIEW_ASSEMBLY)
		page_line(
			&page, STYLE_DIM,
			"It has no source lines. Build with -g, or install its debug information and run `sepctl resolve`.");
	while (page_next_columns(&page))
		for (int rank = RANK_OWN; listing->views & VIEW_SOURCE && rank >= RANK_SYSTEM;
		     rank--)
			print_files(&page, rank);
	if (has_folded_samples(annotation))
		page_line(
			&page, STYLE_DIM,
			"Library code counts on the line that inlines it; --libraries show unfolds it.");
	for (page.end = 0; page_next_columns(&page);) {
		if (listing->views & VIEW_ASSEMBLY)
			page_assembly(&page, false);
		if (listing->views & VIEW_INTERLEAVED)
			page_assembly(&page, true);
	}
	array_free(&page.count_widths);
}
