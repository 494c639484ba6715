/* Linked into the ThreadSanitizer build, which cannot see the futexes that GLib locks with. */
const char *__tsan_default_suppressions(void)
{
	return "called_from_lib:libglib-2.0.so\n";
}

/* Shadowing each copy of a stack makes the collector lose the samples that the tests count. */
const char *__tsan_default_options(void)
{
	return "intercept_intrin=0";
}
