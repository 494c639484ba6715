#include <locale.h>
#include <stdio.h>
#include <string.h>

#include "base/rights.h"
#include "cli/command.h"

static const struct command *const commands[] = {
	NULL,
};

int main(int argc, char **argv)
{
	rights_init();
	return commands[0] ? 0 : ERROR_USAGE;
}
