#pragma once

#include "collect/source.h"

/* What programs say through sep/marks.h, or through ITT, whose collector it offers the command. */
source_opener marks_open;
