/* lengthen IN OUT TIMES: writes a recording that holds another's samples many times over. */
#include <fcntl.h>
#include <stdio.h>

#include "store/storage.h"
#include "store/writer.h"

struct lap {
	struct recording *recording;
	uint64_t start;
};

static void add_lap(void *context, const struct sample *samples, size_t count)
{
	const struct lap *lap = context;

	for (size_t i = 0; i < count; i++) {
		struct sample sample = samples[i];

		sample.time += lap->start;
		writer_add(lap->recording, &sample);
	}
}

int main(int argc, char **argv)
{
	g_autoptr(recording_t) recording = argc == 4 ? recording_open(argv[1], NULL) : NULL;

	if (!recording)
		return ERROR_USAGE;

	struct storage *original = recording->storage;
	uint64_t duration = recording->info.duration, laps = strtoul(argv[3], NULL, 10);

	g_free(recording->path);
	writer_begin(recording, open(argv[2], O_RDWR | O_CREAT | O_TRUNC, 0600), argv[2]);
	recording->info.duration = duration * laps;
	for (uint64_t lap = 0; lap < laps; lap++)
		storage_scan(original, recording, add_lap,
			     &(struct lap){ recording, lap * duration }, NULL);
	storage_free(original);
	return !writer_finish(recording, NULL);
}
