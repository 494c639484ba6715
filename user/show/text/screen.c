#include "show/text/screen.h"

#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "base/text.h"
#include "system/file.h"

/* The alternate screen, with no cursor and no wrapping. */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[?7h\033[?25h\033[?1049l"

static struct termios original;
static volatile sig_atomic_t taken;

void screen_end(void)
{
	if (!taken)
		return;
	taken = false;
	file_write(STDOUT_FILENO, LEAVE, strlen(LEAVE));
	tcsetattr(STDIN_FILENO, TCSAFLUSH, &original);
}

/* A change of size needs only to interrupt the caller's wait. */
static void on_signal(int number)
{
	if (number == SIGWINCH)
		return;
	screen_end();
	raise(number);
}

bool screen_begin(void)
{
	if (tcgetattr(STDIN_FILENO, &original))
		return false;

	struct termios raw = original;

	raw.c_lflag &= ~(ICANON | ECHO);
	/* Ctrl-C stays a signal, so that a script that runs us ends too. */
	raw.c_cc[VSUSP] = raw.c_cc[VQUIT] = _POSIX_VDISABLE;
	raw.c_cc[VMIN] = 1;
	taken = true;
	sigaction(SIGTERM, &(struct sigaction){ .sa_handler = on_signal, .sa_flags = SA_RESETHAND },
		  NULL);
	sigaction(SIGINT, &(struct sigaction){ .sa_handler = on_signal, .sa_flags = SA_RESETHAND },
		  NULL);
	sigaction(SIGWINCH, &(struct sigaction){ .sa_handler = on_signal }, NULL);
	return !tcsetattr(STDIN_FILENO, TCSANOW, &raw) &&
	       file_write(STDOUT_FILENO, ENTER, strlen(ENTER));
}

unsigned screen_height(void)
{
	struct winsize size = { 0 };

	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	return size.ws_row > 1 ? size.ws_row : 24;
}

int screen_read_key(void)
{
	static const struct {
		const char *bytes;
		int key;
	} keys[] = {
		{ "\033[A", KEY_UP },	    { "k", KEY_UP },
		{ "\033[B", KEY_DOWN },	    { "j", KEY_DOWN },
		{ "\033[5~", KEY_PAGE_UP }, { "\033[6~", KEY_PAGE_DOWN },
		{ "\033[C", KEY_ENTER },    { "\n", KEY_ENTER },
		{ "\033[D", KEY_BACK },	    { "\177", KEY_BACK },
		{ "\033", KEY_BACK },	    { "q", KEY_QUIT },
	};
	char typed[5] = "";
	int waiting = 0;

	if (read(STDIN_FILENO, typed, 1) != 1)
		return KEY_QUIT;
	/* An escape sequence arrives all at once, and ends with a letter or a tilde. */
	for (size_t at = 1;
	     *typed == '\033' && at < sizeof(typed) - 1 && !g_ascii_isalpha(typed[at - 1]); at++)
		if (ioctl(STDIN_FILENO, FIONREAD, &waiting) || !waiting ||
		    read(STDIN_FILENO, typed + at, 1) != 1)
			break;
	for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
		if (!strcmp(typed, keys[i].bytes))
			return keys[i].key;
	return *typed;
}

void screen_draw(char *const *lines, unsigned marked, const char *status)
{
	g_autoptr(GString) frame = g_string_new("\033[H");
	g_autofree char *safe = text_printable(status);

	for (unsigned row = 0, height = screen_height(); row + 1 < height; row++) {
		g_autoptr(GString) line = g_string_new(*lines ? *lines++ : "");

		if (row == marked) {
			g_string_replace(line, "\033[0m", "\033[0;7m", 0);
			g_string_prepend(line, "\033[7m");
		}
		g_string_append_printf(frame, "\033[2K%s\033[0m\n", line->str);
	}
	g_string_append_printf(frame, "\033[2K\033[7m%s\033[0m", safe);
	file_write(STDOUT_FILENO, frame->str, frame->len);
}
