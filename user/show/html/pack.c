#include <libdeflate.h>

#include "show/html/parts.h"

json_t *page_deflate(const void *bytes, size_t size)
{
	enum { QUICKEST = 1 };
	struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(QUICKEST);
	size_t room = libdeflate_zlib_compress_bound(compressor, size);
	g_autofree uint8_t *packed = g_malloc(room);
	g_autofree char *text = g_base64_encode(
		packed, size ? libdeflate_zlib_compress(compressor, bytes, size, packed, room) : 0);

	libdeflate_free_compressor(compressor);
	return json_string_nocheck(text);
}

/* The count, and then the bytes by significance, as far as any is used. */
static json_t *pack(const uint8_t *first, size_t count, size_t stride)
{
	uint32_t bits = 0;

	for (size_t i = 0; i < count; i++)
		bits |= *(const uint32_t *)(first + i * stride);

	size_t width = bits ? (g_bit_storage(bits) + 7) / 8 : 0;
	g_autofree uint8_t *planes = g_malloc(width * count + 1);

	for (size_t i = 0; width && i < count; i++)
		for (size_t byte = 0; byte < width; byte++)
			planes[byte * count + i] = first[i * stride + byte];
	return json_pack("[Io]", (json_int_t)count, page_deflate(planes, width * count));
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
