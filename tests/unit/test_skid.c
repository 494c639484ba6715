/* The rules of skid correction, on code in this very program and samples made to order. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "random_code.h"
#include "events/event.h"
#include "reduce/record.h"
#include "resolve/branch_counts.h"
#include "resolve/skid/skid.h"
#include "machine/calibration.h"
#include "store/writer.h"

#undef fail
#include <cmocka.h>

/* It never runs. Each function begins on a multiple of FUNCTION_BYTES. */
enum { FUNCTION_BYTES = 64, FUNCTIONS = 16 };
#define FUNCTION(name) ".p2align 6, 0xcc\n" #name ":\n"
__asm__(".pushsection .rodata\n" FUNCTION(code) /* clang-format off */
	"		test %rdi, %rdi\n"
	"branch:	je arm_b\n"
	"		sqrtsd %xmm0, %xmm0\n"
	"jump_a:	jmp join\n"
	"		nopl (%rax)\n"
	"arm_b:		movq -8(%rsp), %rax\n"
	"join:		lea 1(%rax), %rcx\n"
	"copy:		rep movsb\n"
	"enter:		syscall\n"
	"store:		mov %rax, (%rdi)\n"
	"		ret\n"
	FUNCTION(caller)
	"call_leaf:	call leaf\n"
	"call_tail:	call tail\n"
	"call_stub:	call stub\n"
	"call_any:	call *%rbx\n"
	"after_any:	ret\n"
	FUNCTION(leaf)	"nop\n"
	"leaf_ret:	ret\n"
	FUNCTION(tail)	"jmp leaf\n"
	FUNCTION(stub)	"jmp *0x1000(%rip)\n"
	FUNCTION(chooser)
	"		lea table(%rip), %rdx\n"
	"		movslq (%rdx,%rdi,4), %rax\n"
	"		add %rdx, %rax\n"
	"dispatch:	jmp *%rax\n"
	"case_0:	mov (%rsi), %rsi\n"
	"case_1:	ret\n"
	FUNCTION(looper)
	"preheader:	mov (%rdi), %rax\n"
	"head:		add %rax, %rcx\n"
	"second:	add %rax, %rdx\n"
	"third:		dec %rsi\n"
	"back_edge:	jne head\n"
	"		ret\n"
	FUNCTION(fuser)
	"compare:	cmp %rax, (%rdi)\n"
	"fused_jump:	jne fused_target\n"
	"		ret\n"
	"fused_target:	ret\n"
	"divide:	div %rcx\n"
	"after_divide:	mov %rcx, %rax\n"
	"		test %rdx, %rdx\n"
	"after_test:	ret\n"
	FUNCTION(runway)
	"		nop\n"
	"load:		mov (%rdi), %rax\n"
	"cheap:		.rept 20\n nop\n .endr\n"
	"		jmp runway\n"
	FUNCTION(tosser)
	"toss:		js tails\n"
	"heads:		inc %rax\n"
	"after_heads:	inc %rbx\n"
	"never:		jo tails_end\n"
	"heads_run:	.rept 12\n nop\n .endr\n"
	"		ret\n"
	"tails:		.rept 14\n nop\n .endr\n"
	"tails_end:	mov (%rax), %rax\n"
	"short_copy:	rep movsb\n"
	"		ret\n"
	FUNCTION(guarded)
	"		jne narrow\n"
	"wide:		div %rcx\n"
	"after_wide:	mov %rcx, %rax\n"
	"		test %rdx, %rdx\n"
	"after_wait:	ret\n"
	"narrow:	div %ecx\n"
	"after_narrow:	jmp after_wide\n"
	FUNCTION(gatherer)
	"		.rept 4\n nop\n .endr\n"
	"		prefetcht0 (%rbx)\n"
	"hitting:	mov (%rdi), %rax\n"
	"missing:	mov (%rsi), %rdx\n"
	"after_miss:	.rept 12\n nop\n .endr\n"
	"		jmp gatherer\n"
	FUNCTION(fetcher) "mov (%rdi), %rax\n .rept 11\n nop\n .endr\n ret\n"
	FUNCTION(user)	"call fetcher\n"
	"after_fetch:	ud2\n"
	FUNCTION(digits) "div %rcx\n"
	"after_digit:	cmp %rcx, %rax\n"
	"		jb last_digit\n"
	"next_digit:	mov %rax, %rdi\n"
	"after_next:	nop\n"
	"last_digit:	ret\n"
	FUNCTION(table)	".long case_0 - table, case_1 - table\n"
	".p2align 6\n.popsection"); /* clang-format on */

extern const uint8_t code[], branch[], jump_a[], arm_b[], join[], copy[], enter[], store[],
	call_leaf[], call_tail[], call_stub[], call_any[], after_any[], leaf[], leaf_ret[], tail[],
	stub[], dispatch[], case_0[], case_1[], preheader[], head[], second[], third[], back_edge[],
	compare[], fused_jump[], fused_target[], divide[], after_divide[], after_test[], load[],
	cheap[], toss[], heads[], after_heads[], never[], heads_run[], tails[], tails_end[],
	short_copy[], wide[], after_wide[], after_wait[], narrow[], after_narrow[], gatherer[],
	hitting[], missing[], after_miss[], fetcher[], after_fetch[], after_digit[], next_digit[],
	after_next[];

struct fake {
	struct image image;
	const uint8_t *bytes;
	struct recording *recording;
};

static bool address_of(struct image *image, const struct location *location, uint64_t *address)
{
	*address = location->offset;
	return true;
}

static bool location_of(struct image *image, uint64_t address, struct location *location)
{
	location->offset = address;
	return true;
}

static bool range_at(struct image *image, uint64_t address, struct code_range *range)
{
	*range = (struct code_range){ address / FUNCTION_BYTES * FUNCTION_BYTES, FUNCTION_BYTES,
				      .is_entry = true };
	return address < FUNCTION_BYTES * (FUNCTIONS - 1);
}

static const uint8_t *bytes_at(struct image *image, uint64_t address, uint64_t size)
{
	return address <= FUNCTION_BYTES * FUNCTIONS - size
		       ? ((struct fake *)image)->bytes + address
		       : NULL;
}

static struct fake fake_new(const uint8_t *bytes, enum event_cause cause)
{
	static const struct image_ops ops = { address_of, location_of, range_at, NULL, bytes_at };
	struct recording *recording = recording_new();

	assert_true(writer_begin_in_memory(recording, "test", KEEP_TOTALS, NULL));
	table_intern(&recording->modules, (struct module){ MODULE_FILE });
	table_intern(&recording->event_types,
		     (struct event_type){ recording_string(recording, "event"), .cause = cause });
	return (struct fake){ { &ops }, bytes, recording };
}

static uint32_t locate(struct fake *fake, const uint8_t *at, uint16_t flags)
{
	return at ? table_intern(&fake->recording->locations,
				 (struct location){ at - fake->bytes, 1, flags })
		  : 0;
}

static uint32_t add(struct fake *fake, const uint8_t *at, uint64_t count, uint16_t flags,
		    const uint8_t *from, uint16_t registers)
{
	struct point point = { 1, locate(fake, at, 0),
			       locate(fake, from, flags & POINT_FROM_STACK ? LOCATION_RETURN : 0),
			       flags, registers };
	uint32_t row = table_intern(&fake->recording->points, point);

	writer_add(fake->recording, &(struct sample){ row, .count = count, .weight = count });
	return row;
}

static void correct(struct fake *fake)
{
	struct image *images[] = { NULL, &fake->image };

	assert_true(writer_flush(fake->recording, NULL));

	g_autofree struct point_sum *sums = recording_point_sums(fake->recording, NULL);

	skid_correct(fake->recording, images, sums);
}

static double share_of(struct fake *fake, uint32_t point, const uint8_t *cause)
{
	double share = 0;

	for_each(blame, &fake->recording->names.blames)
		if (blame->point == point && blame->location == locate(fake, cause, 0))
			share += blame->share;
	return share / BLAME_WHOLE;
}

/* The blame that gives most of a point to `cause`; one with no share if there is none. */
static struct blame blame_on(struct fake *fake, uint32_t point, const uint8_t *cause)
{
	for_each(blame, &fake->recording->names.blames)
		if (blame->point == point && blame->location == locate(fake, cause, 0) &&
		    blame->share > 0.8 * BLAME_WHOLE)
			return *blame;
	return (struct blame){ 0 };
}

static void each_rule_finds_its_cause(void **state)
{
	enum { KNOWN = POINT_HAS_REGISTERS, STACK = POINT_FROM_STACK };
	const struct {
		const uint8_t *at;
		uint16_t flags;
		const uint8_t *from;
		uint16_t registers;
		const uint8_t *cause; /* NULL if the samples must stay */
		uint32_t blame_flags;
	} cases[] = {
		{ join, KNOWN, NULL, 0, jump_a },
		{ join, KNOWN | POINT_ZERO, NULL, 0, arm_b },
		{ join, POINT_FROM_BRANCH, jump_a, 0, jump_a },
		{ join, POINT_FELL_THROUGH, NULL, 0, arm_b },
		{ arm_b, 0, NULL, 0, branch },
		{ join, POINT_EXACT, NULL, 0, NULL },
		{ copy, KNOWN, NULL, 0, NULL },
		{ copy, KNOWN | POINT_RCX_ZERO, NULL, 0, join },
		{ copy, KNOWN | POINT_RCX_SMALL, NULL, 0, NULL },
		{ short_copy, KNOWN, NULL, 0, NULL },
		{ short_copy, KNOWN | POINT_RCX_SMALL, NULL, 0, tails_end },
		{ after_heads, KNOWN, NULL, 0, toss },
		{ store, KNOWN, NULL, 0, enter },
		{ store, KNOWN | POINT_RESTARTED, NULL, 0, NULL },
		{ leaf, STACK, call_tail, 0, call_leaf, BLAME_LEAVES_CALL },
		{ leaf, STACK, call_stub, 0, tail },
		{ leaf, STACK, call_any, 0, stub },
		{ leaf, STACK | KNOWN, after_any, 1 << X86_BX, call_any, BLAME_LEAVES_CALL },
		{ leaf, 0, NULL, 0, leaf, BLAME_DOUBTFUL },
		{ call_tail, 0, NULL, 0, leaf_ret },
		{ call_stub, 0, NULL, 0, leaf_ret },
		{ after_any, 0, NULL, 0, call_any, BLAME_DOUBTFUL },
		{ case_0, 0, NULL, 0, dispatch },
		{ case_1, KNOWN, NULL, 0, case_0 },
		{ case_1, KNOWN, NULL, 1 << X86_AX, dispatch },
		{ fused_target, 0, NULL, 0, compare },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct fake fake = fake_new(code, CAUSE_TIME);
		uint32_t point = add(&fake, cases[i].at, 1000, cases[i].flags, cases[i].from,
				     cases[i].registers);

		correct(&fake);

		struct blame blame = blame_on(&fake, point, cases[i].cause);

		if (cases[i].cause ? !blame.share || blame.flags != cases[i].blame_flags
				   : fake.recording->names.blames.count > 1)
			fail_msg("case %zu", i);
		assert_int_equal(blame.enters_call,
				 cases[i].cause == leaf_ret
					 ? locate(&fake, cases[i].at, LOCATION_RETURN)
					 : 0);
		recording_free(fake.recording);
	}
}

static void a_loop_head_goes_by_how_busy_the_loop_is(void **state)
{
	for (int busy = 0; busy < 2; busy++) {
		struct fake fake = fake_new(code, CAUSE_TIME);
		uint32_t point = add(&fake, head, 1000, 0, NULL, 0);

		add(&fake, second, busy ? 1000 : 1, 0, NULL, 0);
		add(&fake, third, busy ? 1000 : 1, 0, NULL, 0);
		correct(&fake);
		assert_true(blame_on(&fake, point, busy ? back_edge : preheader).share);
		recording_free(fake.recording);
	}
}

static void a_processor_that_stops_between_compare_and_jump_does_not_fuse_them(void **state)
{
	struct fake fake = fake_new(code, CAUSE_TIME);
	uint32_t point = add(&fake, fused_target, 100, 0, NULL, 0);

	add(&fake, fused_jump, 1000, 0, NULL, 0);
	correct(&fake);
	assert_true(blame_on(&fake, point, fused_jump).share);
	recording_free(fake.recording);
}

static void a_wait_for_a_remainder_goes_back_to_the_division(void **state)
{
	struct fake fake = fake_new(code, CAUSE_TIME);
	uint32_t point = add(&fake, after_test, 1000, 0, NULL, 0);

	add(&fake, after_divide, 1000, 0, NULL, 0);
	correct(&fake);
	assert_true(blame_on(&fake, point, divide).share);
	recording_free(fake.recording);
}

static void divisions_that_join_share_the_wait(void **state)
{
	struct fake fake = fake_new(code, CAUSE_TIME);
	uint32_t point = add(&fake, after_wait, 1000, 0, NULL, 0);

	add(&fake, after_wide, 600, 0, NULL, 0);
	add(&fake, after_narrow, 200, 0, NULL, 0);
	correct(&fake);
	assert_float_equal(share_of(&fake, point, wide), 0.675, 0.01);
	assert_float_equal(share_of(&fake, point, narrow), 0.225, 0.01);
	recording_free(fake.recording);
}

static void a_wait_after_a_busy_division_is_not_its_branchs_cost(void **state)
{
	for (uint64_t dividing = 10; dividing <= 1000; dividing *= 100) {
		struct fake fake = fake_new(code, CAUSE_TIME);
		uint32_t point = add(&fake, after_next, 300, 0, NULL, 0);

		add(&fake, after_digit, dividing, 0, NULL, 0);
		correct(&fake);
		assert_float_equal(share_of(&fake, point, next_digit), (dividing > 300), 0.01);
		recording_free(fake.recording);
	}
}

static void set_delay(struct fake *fake, unsigned low, unsigned high, float in_time)
{
	struct skid skid = { .in_time = in_time };

	for (unsigned distance = low; distance <= high; distance++)
		skid.chances[distance] = 1;
	skid_normalise(&skid);
	json_decref(fake->recording->info.skid);
	fake->recording->info.skid = json_pack(
		"{so}", recording_text(fake->recording, fake->recording->event_types.items[1].name),
		skid_to_json(&skid));
}

static void set_skid(struct fake *fake, unsigned low, unsigned high)
{
	set_delay(fake, low, high, 0);
}

/* The skid spans the loop, so only the heap of samples tells its three accesses apart. */
static void a_delay_in_time_shows_the_load_that_stalls(void **state)
{
	struct fake fake = fake_new(code, CAUSE_MEMORY);
	uint32_t point = add(&fake, after_miss, 2000, 0, NULL, 0);

	set_delay(&fake, 10, 50, 1);
	for (unsigned i = 1; i <= 12; i++)
		add(&fake, after_miss + i, 50, 0, NULL, 0);
	for (unsigned i = 0; i <= 4; i++)
		add(&fake, gatherer + i, 50, 0, NULL, 0);
	add(&fake, hitting, 50, 0, NULL, 0);
	add(&fake, missing, 50, 0, NULL, 0);
	correct(&fake);
	assert_true(blame_on(&fake, point, missing).share > 0.9 * BLAME_WHOLE);
	recording_free(fake.recording);
}

static void a_lone_sample_stays_in_its_function(void **state)
{
	for (uint64_t samples = 1; samples <= 100; samples *= 100) {
		struct fake fake = fake_new(code, CAUSE_MEMORY);
		uint32_t point = add(&fake, after_fetch, samples, 0, NULL, 0);

		set_skid(&fake, 13, 14);
		correct(&fake);
		assert_true(blame_on(&fake, point, samples == 1 ? after_fetch : fetcher).share);
		recording_free(fake.recording);
	}
}

static void a_long_skid_is_walked_back(void **state)
{
	for (enum event_cause cause = CAUSE_TIME; cause <= CAUSE_MEMORY; cause += CAUSE_MEMORY) {
		struct fake fake = fake_new(code, cause);

		set_skid(&fake, 10, 16);
		for (unsigned distance = 10; distance <= 16; distance++)
			add(&fake, cheap + distance - 1, 1000, 0, NULL, 0);
		correct(&fake);
		for (uint32_t point = 1; point < fake.recording->points.count; point++)
			assert_true(blame_on(&fake, point, load).share);
		recording_free(fake.recording);
	}
}

static void plain_cycles_after_a_branch_are_not_its_cost(void **state)
{
	struct fake fake = fake_new(code, CAUSE_TIME);
	uint32_t point = add(&fake, after_heads, 1000, 0, NULL, 0);

	add(&fake, never, 900, 0, NULL, 0);
	correct(&fake);
	assert_true(blame_on(&fake, point, heads).share);
	recording_free(fake.recording);
}

static void name_event(struct fake *fake, const char *name)
{
	fake->recording->event_types.items[1].name = recording_string(fake->recording, name);
}

static void mispredictions_go_to_the_branch_that_goes_both_ways(void **state)
{
	struct fake fake = fake_new(code, CAUSE_BRANCH);

	name_event(&fake, "branch-misses:u");
	set_skid(&fake, 5, 12);
	for (unsigned distance = 5; distance <= 12; distance++) {
		add(&fake, heads_run + distance - 4, 100, 0, NULL, 0);
		add(&fake, tails + distance - 1, 100, 0, NULL, 0);
	}
	correct(&fake);
	for (uint32_t point = 1; point < fake.recording->points.count; point++)
		assert_true(blame_on(&fake, point, toss).share);
	recording_free(fake.recording);
}

static void cycles_that_land_evenly_stay_where_they_are(void **state)
{
	struct fake fake = fake_new(code, CAUSE_TIME);

	set_skid(&fake, 10, 16);
	for (const uint8_t *at = load - 1; at <= cheap + 20; at = at == load ? cheap : at + 1)
		add(&fake, at, 1000, 0, NULL, 0);
	correct(&fake);
	for (int i = 0; i < 20; i++)
		assert_true(blame_on(&fake, 3 + i, cheap + i).share);
	recording_free(fake.recording);
}

/* Most records are of branches that the code does not have. */
static void add_random_paths(struct recording *recording, GRand *random, uint64_t size)
{
	for (uint32_t location = 1; location < recording->locations.count; location++) {
		struct branch_path path = { .event_type = 1,
					    .location = location,
					    .samples = g_rand_int(random),
					    .overrun = g_rand_int(random) % 40 };

		for (unsigned age = g_rand_int(random) % (2 * LONGEST_PATH); age--;) {
			struct taken_branch taken = {
				.from = g_rand_int(random) % size,
				.from_module = 1,
				.to_module = 1,
				.to = (age ? g_rand_int(random) % size
					   : recording->locations.items[location].offset) &
				      ~15
			};

			array_push(&recording->steps,
				   (struct branch_step){
					   .older = path.step,
					   .branch = table_intern(&recording->branches, taken),
					   .cycles = g_rand_int(random) >> g_rand_int(random) % 32,
					   .flags = g_rand_int(random) });
			path.step = recording->steps.count - 1;
		}
		array_push(&recording->paths, path);
	}
	recording->info.record_gap = (struct record_gap){ .measured = g_rand_boolean(random),
							  .jumps = g_rand_int(random) % 3 * 5 };
	branches_count(recording);
}

static void any_code_keeps_every_total(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	uint8_t bytes[FUNCTION_BYTES * FUNCTIONS];

	for (int round = 0; round < 200; round++) {
		struct fake fake = fake_new(bytes, round % CAUSE_EXACT);
		const struct recording *recording = fake.recording;

		fill_at_random(random, bytes, sizeof(bytes));
		name_event(&fake, (const char *[]){ "event", "branches",
						    "branch-misses" }[round / 12 % 3]);
		if (round % 3 == 0)
			set_skid(&fake, round % 7, round % 7 + round % 90);
		for (int i = 0; i < 200; i++)
			add(&fake, bytes + g_rand_int(random) % sizeof(bytes),
			    1 << g_rand_int(random) % 20, g_rand_int(random) & ~g_rand_int(random),
			    bytes + g_rand_int(random) % sizeof(bytes), g_rand_int(random));
		if (round % 5 < 3)
			add_random_paths(fake.recording, random, sizeof(bytes));
		correct(&fake);

		g_autofree uint32_t *shares = g_new0(uint32_t, recording->points.count);

		for_each(blame, &recording->names.blames) {
			assert_true(blame == recording->names.blames.items ||
				    blame->point >= blame[-1].point);
			shares[blame->point] += blame->share;
		}
		for (uint32_t row = 1; row < recording->points.count; row++)
			assert_true(!shares[row] ||
				    (shares[row] == BLAME_WHOLE &&
				     !(recording->points.items[row].flags & POINT_EXACT)));
		recording_free(fake.recording);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_rule_finds_its_cause),
		cmocka_unit_test(a_loop_head_goes_by_how_busy_the_loop_is),
		cmocka_unit_test(
			a_processor_that_stops_between_compare_and_jump_does_not_fuse_them),
		cmocka_unit_test(a_wait_for_a_remainder_goes_back_to_the_division),
		cmocka_unit_test(divisions_that_join_share_the_wait),
		cmocka_unit_test(a_delay_in_time_shows_the_load_that_stalls),
		cmocka_unit_test(a_lone_sample_stays_in_its_function),
		cmocka_unit_test(a_wait_after_a_busy_division_is_not_its_branchs_cost),
		cmocka_unit_test(a_long_skid_is_walked_back),
		cmocka_unit_test(plain_cycles_after_a_branch_are_not_its_cost),
		cmocka_unit_test(mispredictions_go_to_the_branch_that_goes_both_ways),
		cmocka_unit_test(cycles_that_land_evenly_stay_where_they_are),
		cmocka_unit_test(any_code_keeps_every_total),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
