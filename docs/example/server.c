/* Four workers serve 400 requests, of which a quarter miss the cache. -DFIXED is faster. */
#include <pthread.h>
#include <unistd.h>

enum { WORKERS = 4, REQUESTS = 100, KEYS = 1024 };

static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static int cache[KEYS];

static int query_database(int key)
{
	usleep(10000);
	return key + 1;
}

static void look_up(int key)
{
	pthread_mutex_lock(&cache_lock);
	if (!cache[key]) {
#ifndef FIXED
		cache[key] = query_database(key);
#else
		pthread_mutex_unlock(&cache_lock);
		int value = query_database(key);
		pthread_mutex_lock(&cache_lock);
		cache[key] = value;
#endif
	}
	pthread_mutex_unlock(&cache_lock);
}

static void *serve(void *number)
{
	for (int request = 0; request < REQUESTS; request++)
		look_up(*(int *)number * REQUESTS + request / 4);
	return NULL;
}

int main(void)
{
	pthread_t workers[WORKERS];
	int numbers[WORKERS];

	for (int i = 0; i < WORKERS; i++) {
		numbers[i] = i;
		pthread_create(&workers[i], NULL, serve, &numbers[i]);
	}
	for (int i = 0; i < WORKERS; i++)
		pthread_join(workers[i], NULL);
}
