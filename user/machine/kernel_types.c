#include "machine/kernel_types.h"

#include <linux/btf.h>

#include "base/array.h"
#include "base/cursor.h"

struct types {
	struct cursor unread, strings;
	ARRAY(const struct btf_type *) by_id; /* those read so far; the first has id 1 */
};

/* NULL at the end, and at a kind whose length is not known. */
static const struct btf_type *type_of(struct types *types, uint32_t id)
{
	enum { DECL_TAG = 17, TYPE_TAG, ENUM64, KINDS }; /* newer than our oldest headers */
	static const uint8_t once[KINDS] = {
		[BTF_KIND_INT] = 4, [BTF_KIND_ARRAY] = 12, [BTF_KIND_VAR] = 4, [DECL_TAG] = 4
	};
	static const uint8_t each[KINDS] = {
		[BTF_KIND_STRUCT] = 12,	   [BTF_KIND_UNION] = 12,   [BTF_KIND_ENUM] = 8,
		[BTF_KIND_FUNC_PROTO] = 8, [BTF_KIND_DATASEC] = 12, [ENUM64] = 12
	};

	while (types->by_id.count < id) {
		const struct btf_type *type = cursor_take(&types->unread, sizeof(*type));
		unsigned kind = type ? BTF_INFO_KIND(type->info) : KINDS;

		if (kind >= KINDS ||
		    !cursor_take(&types->unread,
				 once[kind] + each[kind] * BTF_INFO_VLEN(type->info))) {
			types->unread = (struct cursor){ 0 };
			return NULL;
		}
		array_push(&types->by_id, type);
	}
	return id ? types->by_id.items[id - 1] : NULL;
}

static bool is_named(const struct types *types, uint32_t string, const char *name)
{
	struct cursor text = types->strings;

	cursor_seek(&text, string);
	return !g_strcmp0(cursor_string(&text), name);
}

static bool is_structure(const struct btf_type *type)
{
	return type && BTF_INFO_KIND(type->info) == BTF_KIND_STRUCT;
}

/* Looks inside anonymous structures too. */
static bool find_in(struct types *types, const struct btf_type *type, struct kernel_member *wanted)
{
	const struct btf_member *members = (const void *)(type + 1);

	for (unsigned i = 0; i < BTF_INFO_VLEN(type->info); i++) {
		const struct btf_type *inner =
			members[i].name_off ? NULL : type_of(types, members[i].type);

		if (is_named(types, members[i].name_off, wanted->name) ||
		    (is_structure(inner) && find_in(types, inner, wanted))) {
			wanted->offset += BTF_MEMBER_BIT_OFFSET(members[i].offset) / 8;
			return true;
		}
	}
	return false;
}

static bool find_member(struct types *types, struct kernel_member *wanted)
{
	const struct btf_type *type;

	wanted->offset = 0;
	for (uint32_t id = 1; (type = type_of(types, id)); id++)
		if (is_structure(type) && is_named(types, type->name_off, wanted->structure))
			return find_in(types, type, wanted);
	return false;
}

bool kernel_members_find(struct kernel_member *members, size_t count)
{
	g_autofree char *bytes = NULL;
	struct btf_header header;
	size_t size, found = 0;

	if (!g_file_get_contents("/sys/kernel/btf/vmlinux", &bytes, &size, NULL))
		return false;

	struct cursor file = cursor_over(bytes, size);
	struct types types = { 0 };

	if (!cursor_copy(&file, &header, sizeof(header)))
		return false;
	cursor_seek(&file, header.hdr_len + header.type_off);
	types.unread = cursor_split(&file, header.type_len);
	cursor_seek(&file, header.hdr_len + header.str_off);
	types.strings = cursor_split(&file, header.str_len);
	while (found < count && find_member(&types, &members[found]))
		found++;
	array_free(&types.by_id);
	return found == count;
}
