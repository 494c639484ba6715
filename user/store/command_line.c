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
	const char *typed = json_member_text(json_object_get(recording->facts, "bench"), "command");

	return *typed ? typed : fact_text(recording, "command");
}

void recording_set_command(struct recording *recording, const char *command)
{
	g_autoptr(json_t) text = json_text(command);
	json_t *bench = json_object_get(recording->facts, "bench");

	if (!*command)
		return;
	json_object_set(recording->facts, "command", text);
	if (bench)
		json_object_set(bench, "command", text);
}
