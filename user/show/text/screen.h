/* The whole terminal, for an interactive view. */
#pragma once

#include <stdbool.h>

/* Other keys are themselves. */
enum { KEY_UP = 256, KEY_DOWN, KEY_PAGE_UP, KEY_PAGE_DOWN, KEY_ENTER, KEY_BACK, KEY_QUIT };

/* Takes the terminal over. False if standard input is not one. */
bool screen_begin(void);
/* Puts the terminal back, if it was taken. A fatal signal does the same. */
void screen_end(void);

unsigned screen_height(void);
/* Waits for a key. The end of input is KEY_QUIT. */
int screen_read_key(void);

/* Shows printable lines, one of them marked, above a line of status. */
void screen_draw(char *const *lines, unsigned marked, const char *status);
