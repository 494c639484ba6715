/* The ways of collecting stacks. */
#pragma once

enum stack_mode { STACKS_NONE, STACKS_AUTO, STACKS_FP, STACKS_DWARF, STACKS_LBR };
