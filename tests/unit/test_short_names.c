/* The names that people see, and that each of them can be typed. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glib.h>

#include "base/short_names.h"

enum { MOST = 40 };

struct example {
	struct full_name function;
	const char *shown;
};

static void check_together(const struct example *examples, size_t count)
{
	struct full_name functions[MOST] = { 0 };

	for (size_t n = 0; n < count; n++)
		functions[n] = examples[n].function;

	g_auto(GStrv) names = short_names(functions, count, false);

	for (size_t n = 0; n < count; n++) {
		assert_string_equal(names[n], examples[n].shown);
		for (size_t other = 0; other < count; other++)
			if (other == n)
				assert_true(function_fit(names[n], &functions[n]) >=
					    NAME_FITS_UNQUALIFIED);
			else
				assert_true(function_fit(names[n], &functions[other]) <
					    function_fit(names[n], &functions[n]));
	}
}

#define CHECK(...)                                                 \
	do {                                                       \
		const struct example examples[] = { __VA_ARGS__ }; \
		check_together(examples, G_N_ELEMENTS(examples));  \
	} while (0)

static void a_name_keeps_its_innermost_scope(void **state)
{
	static const char *const pairs[][2] = {
		{ "main", "main" },
		{ "nlohmann::v3::detail::lexer<nlohmann::basic_json<std::map>, char const*>::scan",
		  "lexer<…>::scan" },
		{ "app::(anonymous namespace)::helper", "helper" },
		{ "std::operator<< <std::char_traits<char> >", "std::operator<< <…>" },
		{ "a::Pointer<int>::operator->", "Pointer<…>::operator->" },
		{ "operator new[]", "operator new[]" },
		{ "a::Text::name[abi:cxx11]", "Text::name" },
		{ "a::Pool::run(int) const::{lambda(int)#1}::operator()",
		  "run::{lambda#1}::operator()" },
		{ "non-virtual thunk to a::B::c", "non-virtual thunk to B::c" },
		{ "<alloc::vec::Vec<T,A> as core::ops::drop::Drop>::drop",
		  "<Vec<…> as Drop>::drop" },
		{ "core::slice::sort::quicksort::<u8, fn(&u8) -> bool>", "sort::quicksort::<…>" },
		{ "std::collections::entry::<impl hashbrown::map::HashMap<K,V>>::entry",
		  "<impl HashMap<…>>::entry" },
		{ "core::ops::FnOnce::call_once{{vtable.shim}}", "FnOnce::call_once{{shim}}" },
		{ "words::Index::add::{{closure}}", "Index::add::{{closure}}" },
		{ "encoding/json.(*decodeState).object", "json.(*decodeState).object" },
		{ "github.com/a/go-b.Run.func1.2", "go-b.Run.func1.2" },
		{ "slices.Sort[go.shape.[]int,go.shape.int]", "slices.Sort[…]" },
		{ "java.util.TimSort.mergeLo(int, int, int, int)", "TimSort.mergeLo" },
		{ "java.lang.String.<init>(byte[])", "String.<init>" },
		{ "a.Main$$Lambda$1/0x0000100.apply(Object)", "Main$$Lambda$1/0x0000100.apply" },
		{ "System.Collections.Generic.List<T>..ctor(int)", "List<…>..ctor" },
		{ "App.Program.<Main>$(string[])", "Program.<Main>$" },
		{ "Parser.parse.<locals>.skip", "parse.<locals>.skip" },
		{ "(anonymous words.min.js:12)", "(anonymous words.min.js:12)" },
		{ "libQt5Core.so.x.y+0x2f10", "libQt5Core.so.x.y+0x2f10" },
		{ "a::b::c<unclosed", "a::b::c<unclosed" },
	};

	for (size_t n = 0; n < G_N_ELEMENTS(pairs); n++)
		CHECK({ { pairs[n][0] }, pairs[n][1] });
}

static void only_the_difference_is_added(void **state)
{
	CHECK({ { "x::a::Node::visit" }, "a::Node::visit" },
	      { { "y::z::b::Node::visit" }, "b::Node::visit" },
	      { { "Node::visit" }, "Node::visit" });
	CHECK({ { "std::_Rb_tree<std::string<char>, std::pair<std::string<char>, int>, std::less<void> >::find" },
		"_Rb_tree<…, pair<…, int>, …>::find" },
	      { { "std::_Rb_tree<std::string<char>, std::pair<std::string<char>, app::Word>, std::less<void> >::find" },
		"_Rb_tree<…, pair<…, Word>, …>::find" });
	CHECK({ { "a.B.add(int)" }, "B.add(int)" }, { { "a.B.add()" }, "B.add()" },
	      { { "a.B.add(int, java.lang.String[])" }, "B.add(int, String[])" });
}

static void namesakes_get_their_place(void **state)
{
	CHECK({ { "init", "/bin/app", "/src/a/mod.c", 3 }, "init@a/mod.c" },
	      { { "init", "/bin/app", "/src/b/mod.c", 3 }, "init@b/mod.c" },
	      { { "a::B::put", "/bin/app", "/src/b.cc", 10 }, "B::put@b.cc:10" },
	      { { "a::B::put", "/bin/app", "/src/b.cc", 20 }, "B::put@b.cc:20" },
	      { { "copy", "/lib/libc.so.6" }, "copy@libc.so.6" },
	      { { "copy", "/bin/app", NULL, 0x1a }, "copy@app#1a" },
	      { { "copy", "/bin/app", NULL, 0x2b }, "copy@app#2b" });
}

static void append_random_name(GString *out, GRand *random, int depth)
{
	static const char *const words[] = { "a",
					     "b",
					     "func1",
					     "operator<",
					     "{lambda()#1}",
					     "a_rather_long_word",
					     "(anonymous namespace)" };
	static const char *const joints[] = { "::", "::", "::", ".", "/", " ", "* " };

	for (int part = g_rand_int_range(random, 1, 4); part--;) {
		int list = g_rand_int_range(random, 0, 3 + 3 * depth);

		g_string_append(out, words[g_rand_int_range(random, 0, G_N_ELEMENTS(words))]);
		for (int n = 0, count = g_rand_int_range(random, 1, 4); list < 2 && n < count;
		     n++) {
			g_string_append(out, n ? ", " : list ? "<" : "(");
			append_random_name(out, random, depth + 1);
			g_string_append(out, n + 1 < count ? "" : list ? ">" : ")");
		}
		g_string_append(out, part ? joints[g_rand_int_range(random, 0, 7)] : "");
	}
}

/* Each set is variants of one name, some of them damaged, so that many look alike at first. */
static void any_names_are_told_apart_and_can_be_typed(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(21);

	for (int round = 0; round < 300; round++) {
		g_autoptr(GStringChunk) texts = g_string_chunk_new(4096);
		g_autoptr(GString) name = g_string_new(NULL);
		struct full_name functions[MOST] = { 0 };

		append_random_name(name, random, 0);
		for (int n = 0; n < MOST; n++) {
			char *text = g_string_chunk_insert(texts, name->str);

			for (char *at = text; *at; at++)
				if ((*at == 'a' || *at == 'b') && !g_rand_int_range(random, 0, 8))
					*at ^= 'a' ^ 'b';
			if (n % 8 == 7)
				text[g_rand_int_range(random, 0, name->len)] =
					"<>(),:.-\xff "[g_rand_int_range(random, 0, 10)];
			functions[n] = (struct full_name){ text, "/bin/app",
							   n % 3 ? "/a/x.c" : "x.c", n % 2 };
		}

		g_auto(GStrv) names = short_names(functions, MOST, false);

		for (int n = 0; n < MOST; n++) {
			if (function_fit(names[n], &functions[n]) < NAME_FITS_UNQUALIFIED)
				fail_msg("'%s' does not find '%s'", names[n], functions[n].name);
			for (int other = 0; other < n; other++)
				assert_int_equal(
					!strcmp(names[n], names[other]),
					!strcmp(functions[n].name, functions[other].name) &&
						functions[n].file == functions[other].file &&
						functions[n].line == functions[other].line);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_name_keeps_its_innermost_scope),
		cmocka_unit_test(only_the_difference_is_added),
		cmocka_unit_test(namesakes_get_their_place),
		cmocka_unit_test(any_names_are_told_apart_and_can_be_typed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
