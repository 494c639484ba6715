#include "resolve/resolve.h"

#include <stdatomic.h>

#include "base/parallel.h"
#include "base/sort.h"
#include "machine/running_kernel.h"
#include "resolve/branch_counts.h"
#include "resolve/images.h"
#include "resolve/merge.h"
#include "resolve/naming.h"
#include "resolve/skid/skid.h"
#include "resolve/sources.h"
#include "resolve/timer_states.h"
#include "system/file.h"
#include "system/progress.h"

/* A large program has ten times as many callers as sampled functions, nearly all of them cold. */
enum { CALLER_SHARE_WORTH_CODE = 2000 /* one in so many samples */ };

static void count_by_call(void *context, const struct sample *samples, size_t count)
{
	uint64_t *by_call = context;

	for (const struct sample *sample = samples; sample < samples + count; sample++)
		by_call[sample->stack] += sample->count;
}

/* Call after skid correction. The caller frees usage->locations. */
static bool usage_measure(struct usage *usage, const struct recording *recording,
			  const struct point_sum *sums, GError **error)
{
	g_autofree uint64_t *by_call = g_new0(uint64_t, recording->calls.count);

	*usage = (struct usage){ .locations =
					 g_new0(struct location_usage, recording->locations.count),
				 .count = recording->locations.count };
	if (recording->calls.count > 1 &&
	    !recording_scan_totals(recording, count_by_call, by_call, error))
		return false;
	for (uint32_t point = 0; point < recording->points.count; point++) {
		usage->locations[recording->points.items[point].location].samples +=
			sums[point].count;
		usage->samples += sums[point].count;
	}
	for (uint32_t i = recording->calls.count; --i > 0;) {
		const struct call *call = &recording->calls.items[i];

		by_call[call->caller] += by_call[i];
		usage->locations[call->location].beneath += by_call[i];
	}
	for_each(blame, &recording->names.blames)
		usage->locations[blame->location].blamed = true;
	return true;
}

/* Whether someone may want to see the code around a location. */
static bool usage_wants_code(const struct usage *usage, uint32_t location)
{
	const struct location_usage *use = &usage->locations[location];

	return use->samples || use->blamed ||
	       use->beneath > usage->samples / CALLER_SHARE_WORTH_CODE;
}

enum { PROGRESS_STEP = 256 };

/* A location to be named. */
struct work_item {
	uint64_t address; /* the offset, unless `has_address` */
	uint32_t location, place;
	bool has_address;
};

/* The naming of one module. */
struct job {
	uint32_t module;
	enum reason reason;
	bool was_served;
	ARRAY(struct work_item) work_items;
	struct names names;
	struct pool strings; /* of `names` */
};

struct resolver {
	struct recording *recording;
	const struct resolve_options *options;
	bool can_decode; /* its instruction set is ours */
	struct image_context context;
	jit_images jit;
	struct earlier earlier;
	struct usage usage;
	atomic_uint locations_named;

	/* For each module. */
	struct job *jobs;
	struct image **images;
	struct module_reasons *reasons;
	bool *readable;

	ARRAY(struct job *) queue; /* those with locations, the largest first */
};

static int largest_first(const void *left, const void *right)
{
	const struct job *a = *(struct job *const *)left, *b = *(struct job *const *)right;

	return COMPARE(b->work_items.count, a->work_items.count) ?: COMPARE(a->module, b->module);
}

static void queue_locations(struct resolver *resolver, uint32_t first)
{
	const struct recording *recording = resolver->recording;

	for (uint32_t i = first; i < recording->locations.count; i++) {
		uint32_t module = recording->locations.items[i].module;
		struct job *job = &resolver->jobs[module];

		job->module = module;
		if (!job->work_items.count)
			array_push(&resolver->queue, job);
		array_push(&job->work_items, (struct work_item){ .location = i });
	}
	array_sort(&resolver->queue, largest_first);
}

static void open_image(void *context, uint32_t i)
{
	struct resolver *resolver = context;
	struct job *job = resolver->queue.items[i];

	resolver->images[job->module] =
		image_open(&resolver->context, &resolver->jit, job->module, &job->reason);
}

static unsigned step_back(const struct location *location)
{
	return location->flags & LOCATION_RETURN && location->offset;
}

static void find_address(const struct resolver *resolver, struct image *image,
			 struct work_item *work_item)
{
	struct location location = resolver->recording->locations.items[work_item->location];
	const struct place *before = earlier_place(&resolver->earlier, work_item->location);
	unsigned back = step_back(&location);

	location.offset -= back;
	work_item->has_address =
		image && image->ops->address_of(image, &location, &work_item->address);
	work_item->address = (work_item->has_address ? work_item->address : location.offset) + back;
	/* A debug file cannot turn offsets into addresses, but that was done while the binary was
	 * there. */
	if (image && !work_item->has_address && before && before->body) {
		work_item->address = before->address;
		work_item->has_address = true;
	}
}

static void add_places(struct resolver *resolver, struct job *job, struct naming *naming)
{
	const struct recording *recording = resolver->recording;

	for_each(work_item, &job->work_items)
		find_address(resolver, naming->image, work_item);
	array_sort_by_first(&job->work_items);
	for_each(work_item, &job->work_items) {
		const struct location *location = &recording->locations.items[work_item->location];

		if (!work_item->has_address)
			work_item->place = naming_add_bare_place(naming, work_item->address);
		else if (location->flags & LOCATION_DATA)
			work_item->place = naming_add_variable(naming, work_item->address);
		else
			work_item->place =
				naming_add_place(naming, work_item->address, step_back(location));
		if (work_item->place % PROGRESS_STEP == 0)
			progress_update("Finding names",
					atomic_fetch_add(&resolver->locations_named, PROGRESS_STEP),
					recording->locations.count);
	}
}

static void add_code(const struct resolver *resolver, const struct job *job, struct naming *naming)
{
	const struct names *names = naming->names;
	g_autofree bool *wanted = g_new0(bool, names->bodies.count);
	/* Any caller may be one that starts or stops a harness's timer. */
	bool all = resolver->recording->measurements.count > 1;

	for_each(work_item, &job->work_items)
		if (all || usage_wants_code(&resolver->usage, work_item->location))
			wanted[names->places.items[work_item->place].body] = true;
	naming_keep_code(naming, wanted);
}

static void name_with(struct resolver *resolver, struct job *job, struct image *image)
{
	const struct resolve_options *options = resolver->options;
	struct naming naming = { .names = &job->names,
				 .strings = &job->strings,
				 .image = image,
				 .own_module = job->module,
				 .lines = options->parts & RESOLVE_LINES,
				 .reason = job->reason };

	names_init(&job->names);
	pool_init(&job->strings);
	add_places(resolver, job, &naming);
	if (image && options->parts & RESOLVE_CODE && resolver->can_decode)
		add_code(resolver, job, &naming);
	if (image && options->parts & (RESOLVE_CODE | RESOLVE_KEEP_SOURCES))
		sources_settle(&job->names, &job->strings,
			       image->built ?: resolver->recording->info.wall_clock, image->author,
			       &options->search, options->parts & RESOLVE_KEEP_SOURCES);
	else
		job->names.source_files.count = 1;
	if (image)
		resolver->reasons[job->module] =
			(struct module_reasons){ .set = image->reasons,
						 .toolchain = image->toolchain };
	resolver->readable[job->module] = job->names.code.count > 1;
	naming_end(&naming);
}

/* All or nothing, since a function with a declaration and one without would count as two. */
static bool was_better_before(const struct earlier *earlier, const struct job *job)
{
	const struct names *names = &job->names;
	uint64_t then = 0, now = 0;

	for_each(work_item, &job->work_items) {
		const struct place *before = earlier_place(earlier, work_item->location);

		if (before) {
			then += place_worth(&earlier->names, before);
			now += place_worth(names, &names->places.items[work_item->place]);
		}
	}
	return then > now;
}

static void name_module(void *context, uint32_t i)
{
	struct resolver *resolver = context;
	struct job *job = resolver->queue.items[i];
	struct image *image = resolver->images[job->module];

	name_with(resolver, job, image);
	if (image && image->ops->is_stale && image->ops->is_stale(image)) {
		names_free(&job->names);
		pool_free(&job->strings);
		job->reason = resolver->recording->modules.items[job->module].build_id
				      ? REASON_OTHER_BUILD
				      : REASON_FILE_CHANGED;
		resolver->reasons[job->module].set = 0;
		name_with(resolver, job, NULL);
	}
	job->was_served = image && image->was_served;
	if (image)
		image->ops->close(g_steal_pointer(&resolver->images[job->module]));
	resolver->earlier.kept[job->module] = was_better_before(&resolver->earlier, job);
}

/* What earlier names lacked is not known any more, beyond what they show. */
static uint64_t earlier_reasons(const struct resolver *resolver, const struct job *job)
{
	const struct module *module = &resolver->recording->modules.items[job->module];
	const struct names *names = &resolver->recording->names;
	bool is_kernel = module->kind == MODULE_KERNEL || module->kind == MODULE_KERNEL_MODULE;
	bool reads_code = resolver->options->parts & (RESOLVE_SKID | RESOLVE_CODE);
	uint64_t for_code = is_kernel && reads_code ? reason_bit(REASON_NO_KERNEL_TEXT) : 0;

	for_each(work_item, &job->work_items)
		if (module->kind != MODULE_JIT &&
		    names->scopes.items[names->places.items[work_item->location].scope].file)
			return for_code | reason_bit(REASON_PARTIAL_DWARF);
	if (is_kernel)
		return for_code | reason_bit(REASON_NO_KERNEL_DWARF);
	return module->build_id ? reason_bit(REASON_NO_DWARF) : 0;
}

static void merge_module(struct resolver *resolver, const struct job *job)
{
	struct earlier *earlier = &resolver->earlier;
	const struct names *names = &job->names;
	bool kept = earlier->kept[job->module];
	struct place *places = resolver->recording->names.places.items;
	struct merge merge;

	merge_begin(&merge, resolver->recording, names, &job->strings);
	merge_tables(&merge, kept);
	for_each(work_item, &job->work_items) {
		const struct place *before = earlier_place(earlier, work_item->location);
		bool lost =
			names->places.items[work_item->place].reason && before && !before->reason;

		places[work_item->location] =
			before && (kept || lost) ? merge_place(&earlier->merge, work_item->location)
						 : merge_place(&merge, work_item->place);
	}
	merge_end(&merge);
	if (job->was_served)
		sources_allow_download(resolver->recording,
				       &resolver->recording->modules.items[job->module]);
	if (kept)
		resolver->reasons[job->module].set = earlier_reasons(resolver, job);
}

static void name_everything(struct resolver *resolver)
{
	struct recording *recording = resolver->recording;

	parallel_for(resolver->queue.count, name_module, resolver);
	array_resize(&recording->names.places, recording->locations.count);
	for_each(job, &resolver->queue)
		merge_module(resolver, *job);
	earlier_restore(&resolver->earlier, resolver->readable);
	timer_states_find(recording, resolver->can_decode);
	reasons_write_notes(recording, &resolver->usage, resolver->reasons);
	recording->named = true;
}

static void resolver_free(struct resolver *resolver)
{
	for_each(job, &resolver->queue) {
		struct image *image = resolver->images[(*job)->module];

		if (image)
			image->ops->close(image);
		names_free(&(*job)->names);
		pool_free(&(*job)->strings);
		array_free(&(*job)->work_items);
	}
	array_free(&resolver->queue);
	g_free(resolver->jobs);
	g_free(resolver->images);
	g_free(resolver->reasons);
	g_free(resolver->readable);
	g_free(resolver->usage.locations);
	earlier_free(&resolver->earlier);
	running_kernel_free(resolver->context.kernel);
	jit_images_close(&resolver->jit);
	progress_end();
}

bool resolve_recording(struct recording *recording, const struct resolve_options *options,
		       GError **error)
{
	jit_images jit = { 0 };
	g_autofree struct point_sum *sums =
		jit_images_read(&jit, recording, &options->search, error)
			? recording_point_sums(recording, error)
			: NULL;

	if (!sums) {
		jit_images_close(&jit);
		return false;
	}

	MANY_FILES;
	uint32_t modules = recording->modules.count, recorded = recording->locations.count;
	__attribute__((cleanup(resolver_free))) struct resolver resolver = {
		.recording = recording,
		.options = options,
		.can_decode = recording->info.architecture == ARCHITECTURE_X86_64,
		.context = { .recording = recording,
			     .search = &options->search,
			     .module_files = options->module_files,
			     .wants_lines = options->parts & RESOLVE_LINES,
			     .wants_code = options->parts & RESOLVE_CODE,
			     .kernel = running_kernel_new() },
		.jit = jit,
		.jobs = g_new0(struct job, modules),
		.images = g_new0(struct image *, modules),
		.reasons = g_new0(struct module_reasons, modules),
		.readable = g_new0(bool, modules),
	};

	earlier_take(&resolver.earlier, recording);
	queue_locations(&resolver, 1);
	parallel_for(resolver.queue.count, open_image, &resolver);
	if (options->parts & RESOLVE_SKID)
		branches_count(recording);
	if (options->parts & RESOLVE_SKID && resolver.can_decode)
		skid_correct(recording, resolver.images, sums);
	queue_locations(&resolver, recorded);
	if (!usage_measure(&resolver.usage, recording, sums, error))
		return false;
	name_everything(&resolver);
	return true;
}
