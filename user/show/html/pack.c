#include <libdeflate.h>

#include "show/html/parts.h"

/* The count, and then the bytes by significance, as far as any is used, deflated and in base64. */
static json_t *pack(const uint8_t *first, size_t count, size_t stride)
{
	enum { QUICKEST = 1 };
	uint32_t bits = 0;

	for (size_t i = 0; i < count; i++)
		bits |= *(const uint32_t *)(first + i * stride);

	size_t width = bits ? (g_bit_storage(bits) + 7) / 8 : 0;
	struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(QUICKEST);
	size_t room = libdeflate_zlib_compress_bound(compressor, width * count);
	g_autofree uint8_t *planes = g_malloc(width * count + 1), *packed = g_malloc(room);

	for (size_t i = 0; i < count; i++)
		for (size_t byte = 0; byte < width; byte++)
			planes[byte * count + i] = first[i * stride + byte];

	size_t size = libdeflate_zlib_compress(compressor, planes, width * count, packed, room);
	g_autofree char *text = g_base64_encode(packed, width ? size : 0);

	libdeflate_free_compressor(compressor);
	return json_pack("[Io]", (json_int_t)count, json_string_nocheck(text));
}

void page_pack(struct page *page, const char *name, const void *first, size_t count, size_t stride,
	       size_t size)
{
	g_autofree char *high = g_strconcat(name, "High", NULL);

	json_object_set_new(page->packed, name, pack(first, count, stride));
	if (size == sizeof(uint64_t))
		json_object_set_new(page->packed, high,
				    pack(count ? (const uint8_t *)first + sizeof(uint32_t) : NULL,
					 count, stride));
}
