#include <libdeflate.h>

#include "show/html/parts.h"

json_t *page_pack(const void *first, size_t count, size_t stride)
{
	enum { WIDTH = sizeof(uint32_t), QUICKEST = 1 };
	struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(QUICKEST);
	size_t room = libdeflate_zlib_compress_bound(compressor, WIDTH * count);
	g_autofree uint8_t *planes = g_malloc(WIDTH * count + 1), *packed = g_malloc(room);

	for (size_t i = 0; i < count; i++)
		for (size_t byte = 0; byte < WIDTH; byte++)
			planes[byte * count + i] = ((const uint8_t *)first)[i * stride + byte];

	size_t size = libdeflate_zlib_compress(compressor, planes, WIDTH * count, packed, room);
	g_autofree char *text = g_base64_encode(packed, size);

	libdeflate_free_compressor(compressor);
	return json_string_nocheck(text);
}
