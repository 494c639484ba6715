#include "show/text/terminal.h"

#include <errno.h>
#include <glib.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "show/text/fit.h"
#include "system/rights.h"

/* Settled before the pager takes standard output. */
static struct {
	bool known, colour;
	unsigned width;
	GPid pager;
} terminal;

static bool is_set(const char *variable)
{
	return getenv(variable) && *getenv(variable);
}

void terminal_use(int fd)
{
	struct winsize size = { 0 };
	bool forced = is_set("CLICOLOR_FORCE") && g_strcmp0(getenv("CLICOLOR_FORCE"), "0");

	ioctl(fd, TIOCGWINSZ, &size);
	terminal.known = true;
	terminal.width =
		is_set("COLUMNS") ? g_ascii_strtoull(getenv("COLUMNS"), NULL, 10) : size.ws_col;
	terminal.colour = !is_set("NO_COLOR") &&
			  (forced || (isatty(fd) && g_strcmp0(getenv("TERM"), "dumb")));
}

unsigned terminal_width(void)
{
	if (!terminal.known)
		terminal_use(STDOUT_FILENO);
	return terminal.width;
}

const char *terminal_style(enum style style)
{
	static const char *const codes[] = {
		[STYLE_PLAIN] = "\033[0m",  [STYLE_BOLD] = "\033[1m",  [STYLE_DIM] = "\033[2m",
		[STYLE_HOT] = "\033[1;31m", [STYLE_WARM] = "\033[33m", [STYLE_GOOD] = "\033[32m",
		[STYLE_NAME] = "\033[36m",
	};

	terminal_width();
	return terminal.colour ? codes[style] : "";
}

enum style terminal_heat(double percent)
{
	return percent >= 10 ? STYLE_HOT : percent >= 2 ? STYLE_WARM : STYLE_PLAIN;
}

void terminal_print_wrapped(FILE *out, enum style style, const char *text)
{
	g_autofree char *safe = text_printable(text);
	g_autofree char *wrapped = fit_wrapped(safe, terminal_width());

	fprintf(out, "%s%s%s\n", style ? terminal_style(style) : "", wrapped,
		style ? terminal_style(STYLE_PLAIN) : "");
}

void terminal_printf(FILE *out, enum style style, const char *format, ...)
{
	g_autofree char *text = FORMATTED(format);

	terminal_print_wrapped(out, style, text);
}

void terminal_page(void)
{
	const char *pager = getenv("SEP_PAGER") ?: getenv("PAGER");
	g_autofree char *less = pager ? NULL : g_find_program_in_path("less");
	const char *words[] = { "/bin/sh", "-c", pager ?: less, NULL };
	int input;

	terminal_width();
	if (!words[2] || !*words[2] || !isatty(STDOUT_FILENO) || terminal.pager)
		return;

	/* Leave at once if it all fits, keep colours, and keep the text on the screen. */
	g_auto(GStrv) environment =
		g_environ_setenv(rights_user_environment(g_get_environ()), "LESS", "FRX", FALSE);

	if (!g_spawn_async_with_pipes(NULL, (char **)words, environment, G_SPAWN_DO_NOT_REAP_CHILD,
				      rights_drop, NULL, &terminal.pager, &input, NULL, NULL, NULL))
		return;
	fflush(stdout);
	dup2(input, STDOUT_FILENO);
	close(input);
	/* The pager owns the terminal, and Ctrl-C, until it ends. */
	signal(SIGINT, SIG_IGN);
}

bool terminal_finish(void)
{
	bool written = !fflush(stdout) && !ferror(stdout);

	if (terminal.pager) {
		close(STDOUT_FILENO);
		TEMP_FAILURE_RETRY(waitpid(terminal.pager, NULL, 0));
	}
	return written;
}
