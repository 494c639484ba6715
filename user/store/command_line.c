#include "store/command_line.h"

#include "store/facts.h"

#define OMITTED "..."

char *command_without_arguments(const char *command)
{
	command += strspn(command, " \t\n({");

	int length = (int)strcspn(command, " \t\n=;|&<>()$`'\"");

	if (!command[length])
		return g_strdup(command);
	return g_strdup_printf("%.*s%c" OMITTED, length, command,
			       command[length] == '=' ? '=' : ' ');
}

bool command_lacks_arguments(const char *command)
{
	g_autofree char *bare = command_without_arguments(command);

	return g_str_has_suffix(command, OMITTED) && !strcmp(command, bare);
}

const char *recording_command(const struct recording *recording)
{
	const struct run_info *info = &recording->info;

	return *info->bench.command ? info->bench.command : info->command;
}

void recording_set_command(struct recording *recording, const char *command)
{
	struct run_info *info = &recording->info;

	if (!*command)
		return;
	info->command = run_info_text(info, command);
	if (*info->bench.command)
		info->bench.command = info->command;
	fact_set_text(recording, "command", command);
	json_object_set_new(json_object_get(recording->facts, "bench"), "command",
			    json_text(command));
}
