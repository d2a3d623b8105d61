#include "lib/unwind/cursor.h"

struct kp_cursor kp_cursor_create(const struct kp_unwind_table *table, uint64_t address)
{
	uint64_t offset = address - table->start;
	bool inside = offset < table->size;

	return (struct kp_cursor){ table, inside ? offset : table->size, table->size, !inside };
}

struct kp_cursor kp_cursor_slice(struct kp_cursor *cursor, uint64_t size)
{
	uint64_t from = cursor->offset;

	if (size > cursor->end - from)
		cursor->failed = true;
	else
		cursor->offset += size;
	return (struct kp_cursor){ cursor->table, from, cursor->offset, cursor->failed };
}

uint64_t kp_cursor_read_unsigned(struct kp_cursor *cursor, unsigned size)
{
	uint64_t value = 0;

	for (unsigned i = 0; i < size; i++)
		value |= (uint64_t)kp_cursor_read_byte(cursor) << (8 * i);
	return value;
}

static int64_t extend_sign(uint64_t value, unsigned bits)
{
	uint64_t sign = 1ULL << (KP_MIN(bits, 64U) - 1) % 64;

	return (int64_t)((value ^ sign) - sign);
}

int64_t kp_cursor_read_signed(struct kp_cursor *cursor, unsigned size)
{
	return extend_sign(kp_cursor_read_unsigned(cursor, size), 8 * size);
}

static uint64_t read_leb(struct kp_cursor *cursor, unsigned *bits)
{
	uint64_t value = 0;

	for (*bits = 0; *bits < 64;) {
		uint8_t byte = kp_cursor_read_byte(cursor);

		value |= (uint64_t)(byte & 0x7f) << *bits;
		*bits += 7;
		if (!(byte & 0x80))
			return value;
	}
	cursor->failed = true;
	return 0;
}

uint64_t kp_cursor_read_uleb(struct kp_cursor *cursor)
{
	unsigned bits;

	return read_leb(cursor, &bits);
}

int64_t kp_cursor_read_sleb(struct kp_cursor *cursor)
{
	unsigned bits;
	uint64_t value = read_leb(cursor, &bits);

	return extend_sign(value, bits);
}

static uint64_t read_formatted(struct kp_cursor *cursor, uint8_t format)
{
	switch (format) {
	case KP_POINTER_ABSPTR:
	case KP_POINTER_U64:
	case KP_POINTER_S64:
		return kp_cursor_read_unsigned(cursor, 8);
	case KP_POINTER_U32:
		return kp_cursor_read_unsigned(cursor, 4);
	case KP_POINTER_S32:
		return (uint64_t)kp_cursor_read_signed(cursor, 4);
	case KP_POINTER_U16:
		return kp_cursor_read_unsigned(cursor, 2);
	case KP_POINTER_S16:
		return (uint64_t)kp_cursor_read_signed(cursor, 2);
	case KP_POINTER_ULEB:
		return kp_cursor_read_uleb(cursor);
	case KP_POINTER_SLEB:
		return (uint64_t)kp_cursor_read_sleb(cursor);
	default:
		cursor->failed = true;
		return 0;
	}
}

uint64_t kp_cursor_read_pointer(struct kp_cursor *cursor, uint8_t encoding)
{
	uint64_t field_address = kp_cursor_get_address(cursor);
	uint64_t value = read_formatted(cursor, encoding & KP_POINTER_FORMAT);

	if ((encoding & KP_POINTER_BASE) == KP_POINTER_PCREL)
		return field_address + value;
	if (encoding & KP_POINTER_BASE)
		cursor->failed = true;
	return value;
}
