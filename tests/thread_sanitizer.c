/* Linked into the ThreadSanitizer build, which cannot see the futexes that GLib locks with. */
const char *__tsan_default_suppressions(void)
{
	return "called_from_lib:libglib-2.0.so\n";
}
