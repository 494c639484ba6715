/* Mappings as /proc/PID/maps lists them. */
#pragma once

#include "reduce/reducer.h"

bool mapping_name_is_anonymous(const char *name);

/* Fills in the map and name of a record from one line. False if it is not wanted. */
bool procfs_parse_mapping(char *line, struct record *record, bool data_too);

/* Gives the reducer a record like `record` for each line of `text`, which this cuts up. */
void maps_text_describe(struct reducer *reducer, struct record record, char *text, bool data_too);
