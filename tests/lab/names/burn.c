// SPDX-License-Identifier: GPL-2.0
/* A module that spins in the function SPINNER for as many rounds as are written to `rounds`. */
#include <linux/module.h>

/* A section of its own puts the function at an offset that only the layout rules can tell. */
static noinline __section(".text.later") __aligned(256) void SPINNER(unsigned long rounds)
{
	while (rounds--)
		asm volatile("nop; nop; nop; nop");
}

static int set_rounds(const char *text, const struct kernel_param *parameter)
{
	unsigned long rounds;
	int error = kstrtoul(text, 10, &rounds);

	if (!error)
		SPINNER(rounds);
	return error;
}

module_param_call(rounds, set_rounds, NULL, NULL, 0200);
MODULE_DESCRIPTION("Spins on request");
MODULE_LICENSE("GPL");
