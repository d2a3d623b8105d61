/*
 * Reads DWARF's encodings from a table. A read out of bounds gives zero and marks the cursor as
 * failed permanently, so a parser checks once, at its end. All of it is signal-safe.
 */
#ifndef KP_UNWIND_CURSOR_H
#define KP_UNWIND_CURSOR_H

#include "lib/unwind/unwind.h"

/* DW_EH_PE_*: the low four bits give the format, and the next three what it is relative to. */
enum kp_pointer_encoding {
	KP_POINTER_ABSPTR = 0x00,
	KP_POINTER_ULEB = 0x01,
	KP_POINTER_U16 = 0x02,
	KP_POINTER_U32 = 0x03,
	KP_POINTER_U64 = 0x04,
	KP_POINTER_SLEB = 0x09,
	KP_POINTER_S16 = 0x0a,
	KP_POINTER_S32 = 0x0b,
	KP_POINTER_S64 = 0x0c,
	KP_POINTER_FORMAT = 0x0f,
	KP_POINTER_PCREL = 0x10,
	KP_POINTER_DATAREL = 0x30,
	KP_POINTER_BASE = 0x70,
};

struct kp_cursor {
	const struct kp_unwind_table *table;
	uint64_t offset; /* from the table's start; never past `end` */
	uint64_t end;
	bool failed;
};

struct kp_cursor kp_cursor_create(const struct kp_unwind_table *table, uint64_t address);

/* Skips `size` bytes and returns a cursor over just those. */
struct kp_cursor kp_cursor_slice(struct kp_cursor *cursor, uint64_t size);

/* `size` is from 1 to 8 bytes. */
uint64_t kp_cursor_read_unsigned(struct kp_cursor *cursor, unsigned size);
int64_t kp_cursor_read_signed(struct kp_cursor *cursor, unsigned size);

uint64_t kp_cursor_read_uleb(struct kp_cursor *cursor);
int64_t kp_cursor_read_sleb(struct kp_cursor *cursor);
uint64_t kp_cursor_read_pointer(struct kp_cursor *cursor, uint8_t encoding);

static inline uint64_t kp_cursor_get_address(const struct kp_cursor *cursor)
{
	return cursor->table->start + cursor->offset;
}

static inline bool kp_cursor_has_more(const struct kp_cursor *cursor)
{
	return !cursor->failed && cursor->offset < cursor->end;
}

static inline uint8_t kp_cursor_read_byte(struct kp_cursor *cursor)
{
	if (kp_cursor_has_more(cursor))
		return cursor->table->bytes[cursor->offset++];
	cursor->failed = true;
	return 0;
}

#endif
