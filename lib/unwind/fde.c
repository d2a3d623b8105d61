#include "lib/unwind/fde.h"

#define MAX_AUGMENTATION_LETTERS 8

/* A row of .eh_frame_hdr's search table. A corrupt header can put the table at any address. */
struct __attribute__((packed, may_alias)) search_row {
	int32_t code;
	int32_t entry;
};

/* Rows are sorted by code, and relative to `base`, an offset: the table may move afterwards. */
struct built_index {
	uint64_t base;
	uint64_t count;
	struct search_row rows[];
};

/* Returns the body of the CIE or FDE at the cursor. The terminator's is empty. */
static struct kp_cursor read_record(struct kp_cursor *cursor)
{
	uint64_t size = kp_cursor_read_unsigned(cursor, 4);

	return kp_cursor_slice(cursor,
			       size == UINT32_MAX ? kp_cursor_read_unsigned(cursor, 8) : size);
}

static bool parse_augmentation(struct kp_cursor letters, struct kp_cursor data,
			       struct kp_fde *entry)
{
	for (uint8_t letter; (letter = kp_cursor_read_byte(&letters));) {
		if (letter == 'R')
			entry->pointer_encoding = kp_cursor_read_byte(&data);
		else if (letter == 'P')
			kp_cursor_read_pointer(&data,
					       kp_cursor_read_byte(&data) & KP_POINTER_FORMAT);
		else if (letter == 'L')
			kp_cursor_read_byte(&data);
		else if (letter == 'S')
			entry->is_signal_frame = true;
	}
	return !data.failed;
}

static bool parse_cie(struct kp_cursor at, struct kp_fde *entry)
{
	struct kp_cursor body = read_record(&at);
	uint64_t id = kp_cursor_read_unsigned(&body, 4);
	uint8_t version = kp_cursor_read_byte(&body);
	struct kp_cursor letters = body;

	if (id != 0 || (version != 1 && version != 3))
		return false;
	while (kp_cursor_read_byte(&body))
		if (body.offset - letters.offset > MAX_AUGMENTATION_LETTERS)
			return false;
	entry->code_factor = kp_cursor_read_uleb(&body);
	entry->data_factor = kp_cursor_read_sleb(&body);
	entry->return_column =
		version == 1 ? kp_cursor_read_byte(&body) : kp_cursor_read_uleb(&body);
	entry->pointer_encoding = KP_POINTER_ABSPTR;
	entry->is_signal_frame = false;

	uint8_t first = kp_cursor_read_byte(&letters);

	entry->has_augmentation_data = first == 'z';
	if (first == 'z' &&
	    !parse_augmentation(letters, kp_cursor_slice(&body, kp_cursor_read_uleb(&body)), entry))
		return false;
	entry->cie_program = body;
	return !body.failed && (first == 'z' || first == '\0');
}

static bool parse_fde(struct kp_cursor body, struct kp_fde *entry)
{
	uint64_t field_address = kp_cursor_get_address(&body);
	uint64_t cie_offset = kp_cursor_read_unsigned(&body, 4);

	if (cie_offset == 0 ||
	    !parse_cie(kp_cursor_create(body.table, field_address - cie_offset), entry))
		return false;
	entry->start = kp_cursor_read_pointer(&body, entry->pointer_encoding);
	entry->size = kp_cursor_read_pointer(&body, entry->pointer_encoding & KP_POINTER_FORMAT);
	if (entry->has_augmentation_data)
		kp_cursor_slice(&body, kp_cursor_read_uleb(&body));
	entry->program = body;
	return !body.failed;
}

/* Returns the address of the last entry that starts at or before `pc`, or 0. */
static uint64_t search_rows(const struct search_row *rows, uint64_t count, uint64_t base,
			    uint64_t pc)
{
	int64_t pc_offset = (int64_t)(pc - base);

	if (count == 0 || rows->code > pc_offset)
		return 0;
	while (count > 1) {
		uint64_t half = count / 2;

		if (rows[half].code <= pc_offset)
			rows += half;
		count -= half;
	}
	return base + (uint64_t)(int64_t)rows->entry;
}

static uint64_t search_header(const struct kp_unwind_table *table, uint64_t pc)
{
	struct kp_cursor header = kp_cursor_create(table, table->eh_frame_hdr);
	uint8_t version = kp_cursor_read_byte(&header);
	uint8_t frame_encoding = kp_cursor_read_byte(&header);
	uint8_t count_encoding = kp_cursor_read_byte(&header);
	uint8_t row_encoding = kp_cursor_read_byte(&header);

	kp_cursor_read_pointer(&header, frame_encoding & KP_POINTER_FORMAT);

	uint64_t count = kp_cursor_read_pointer(&header, count_encoding);

	if (header.failed || version != 1 ||
	    row_encoding != (KP_POINTER_DATAREL | KP_POINTER_S32) ||
	    count > (header.end - header.offset) / sizeof(struct search_row))
		return 0;
	return search_rows((const struct search_row *)(table->bytes + header.offset), count,
			   table->eh_frame_hdr, pc);
}

bool kp_unwind_find_fde(const struct kp_unwind_table *table, uint64_t pc, struct kp_fde *entry)
{
	const struct built_index *index = table->index;
	uint64_t address = 0;

	if (table->eh_frame_hdr)
		address = search_header(table, pc);
	else if (index)
		address = search_rows(index->rows, index->count, table->start + index->base, pc);

	struct kp_cursor at = kp_cursor_create(table, address);

	return address && parse_fde(read_record(&at), entry) && pc - entry->start < entry->size;
}

static void swap_rows(struct search_row *a, struct search_row *b)
{
	struct search_row saved = *a;

	*a = *b;
	*b = saved;
}

static void sift_down(struct search_row *rows, size_t root, size_t count)
{
	for (size_t child; (child = 2 * root + 1) < count; root = child) {
		if (child + 1 < count && rows[child + 1].code > rows[child].code)
			child++;
		if (rows[root].code >= rows[child].code)
			return;
		swap_rows(&rows[root], &rows[child]);
	}
}

/* Heapsort needs neither libc nor memory. */
static void sort_rows(struct search_row *rows, size_t count)
{
	for (size_t root = count / 2; root-- > 0;)
		sift_down(rows, root, count);
	while (count-- > 1) {
		swap_rows(&rows[0], &rows[count]);
		sift_down(rows, 0, count);
	}
}

static size_t count_entries(struct kp_cursor section)
{
	size_t count = 0;

	while (kp_cursor_has_more(&section)) {
		struct kp_cursor body = read_record(&section);

		count += kp_cursor_read_unsigned(&body, 4) != 0;
	}
	return count;
}

static void fill_index(struct built_index *index, size_t capacity, struct kp_cursor section)
{
	const uint64_t base = kp_cursor_get_address(&section);

	index->base = section.offset;
	index->count = 0;
	while (index->count < capacity && kp_cursor_has_more(&section)) {
		uint64_t address = kp_cursor_get_address(&section);
		struct kp_fde entry;

		if (parse_fde(read_record(&section), &entry) && entry.size != 0)
			index->rows[index->count++] =
				(struct search_row){ (int32_t)(entry.start - base),
						     (int32_t)(address - base) };
	}
	sort_rows(index->rows, index->count);
}

size_t kp_unwind_build_index(const struct kp_unwind_table *table, uint64_t eh_frame,
			     uint64_t eh_frame_size, void *memory, size_t capacity)
{
	struct kp_cursor at = kp_cursor_create(table, eh_frame);
	struct kp_cursor section = kp_cursor_slice(&at, KP_MIN(eh_frame_size, at.end - at.offset));
	size_t count = count_entries(section);
	size_t needed = sizeof(struct built_index) + count * sizeof(struct search_row);

	if (capacity >= needed)
		fill_index(memory, count, section);
	return needed;
}
