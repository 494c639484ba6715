#include "reduce/stacks/peek.h"

#include <sys/ucontext.h>
#include <sys/uio.h>

#include "base/clock.h"
#include "base/table.h"
#include "system/file.h"

enum {
	PAGE = 4096,
	MOST_PAGES = 4096,
	MOST_STACK_BYTES = 256 * 1024,
	/* The kernel's context ends with the first word of the signal mask. */
	MASK_OFFSET = offsetof(ucontext_t, uc_sigmask),
	CONTEXT_SIZE = MASK_OFFSET + 8,
};

struct page {
	uint64_t address, pid;
	uint64_t tried; /* when it was last asked for */
	uint8_t *bytes; /* NULL if it has never been read */
};

struct peek {
	TABLE(struct page) pages;
	struct page latest_hole;
	/* The latest signal whose interrupted stack was read. */
	uint32_t tid;
	uint8_t context[CONTEXT_SIZE];
	uint8_t *stack;
	size_t stack_size;
};

struct peek *peek_new(void)
{
	return g_new0(struct peek, 1);
}

static void forget_pages(struct peek *peek)
{
	for_each(page, &peek->pages)
		g_free(page->bytes);
	table_free(&peek->pages);
}

void peek_free(struct peek *peek)
{
	if (!peek)
		return;
	forget_pages(peek);
	g_free(peek->stack);
	g_free(peek);
}

size_t peek_memory(uint32_t pid, uint64_t address, void *bytes, size_t size)
{
	struct iovec here = { bytes, size }, there = { (void *)address, size };
	ssize_t got = process_vm_readv(pid, &here, 1, &there, 1, 0);

	return got < 0 ? 0 : got;
}

static const uint8_t *page_at(struct peek *peek, uint32_t pid, uint64_t time, uint64_t address)
{
	struct page wanted = { .address = address, .pid = pid };
	uint8_t bytes[PAGE];

	if (peek->pages.count == MOST_PAGES)
		forget_pages(peek);

	uint32_t row = table_intern_key(&peek->pages, &wanted, offsetof(struct page, tried));
	struct page *page = &peek->pages.items[row];

	if (page->tried > time)
		return page->bytes;
	page->tried = clock_now();
	if (peek_memory(pid, address, bytes, PAGE) == PAGE) {
		g_free(page->bytes);
		page->bytes = g_memdup2(bytes, PAGE);
	}
	return page->bytes;
}

size_t peek_code(struct peek *peek, uint32_t pid, uint64_t time, uint64_t address, uint8_t *bytes,
		 size_t size)
{
	size_t got = 0;

	while (got < size) {
		size_t offset = (address + got) % PAGE, part = MIN(size - got, PAGE - offset);
		const uint8_t *page = page_at(peek, pid, time, address + got - offset);

		if (!page)
			break;
		memcpy(bytes + got, page + offset, part);
		got += part;
	}
	return got;
}

/* A context outlasts its handler, but the signals that are blocked for the handler do not. */
static bool handler_is_running(uint32_t tid, uint64_t address, const uint8_t *context)
{
	uint8_t now[CONTEXT_SIZE];
	uint64_t mask_before;

	if (peek_memory(tid, address, now, sizeof(now)) != sizeof(now) ||
	    memcmp(now, context, sizeof(now)))
		return false;

	g_autofree char *status = file_text("/proc/%u/status", tid);
	const char *blocked = status ? strstr(status, "\nSigBlk:") : NULL;

	memcpy(&mask_before, context + MASK_OFFSET, sizeof(mask_before));
	return blocked && strtoull(strchr(blocked, ':') + 1, NULL, 16) & ~mask_before;
}

bool peek_interrupted_stack(struct peek *peek, uint32_t tid, uint64_t context, uint64_t sp,
			    struct cfi_stack *stack)
{
	uint64_t mask;

	if (stack->bytes == peek->stack || !cfi_stack_read(stack, context + MASK_OFFSET, &mask))
		return false;

	const uint8_t *sampled = stack->bytes + (context - stack->address);

	if (tid != peek->tid || memcmp(sampled, peek->context, CONTEXT_SIZE)) {
		if (!handler_is_running(tid, context, sampled))
			return false;
		peek->tid = 0;
		peek->stack = peek->stack ?: g_malloc(MOST_STACK_BYTES);
		peek->stack_size = peek_memory(tid, sp, peek->stack, MOST_STACK_BYTES);
		if (!handler_is_running(tid, context, sampled))
			return false;
		peek->tid = tid;
		memcpy(peek->context, sampled, CONTEXT_SIZE);
	}
	*stack =
		(struct cfi_stack){ .address = sp, .size = peek->stack_size, .bytes = peek->stack };
	return true;
}

void peek_fill_hole(struct peek *peek, uint32_t tid, uint64_t address, size_t size)
{
	uint8_t byte;

	if (peek->latest_hole.address == address && peek->latest_hole.pid == tid)
		return;
	peek->latest_hole = (struct page){ .address = address, .pid = tid };
	for (size_t at = 0; at < size && peek_memory(tid, address + at, &byte, 1);)
		at += PAGE;
}
