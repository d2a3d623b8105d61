/* The input is .eh_frame_hdr followed by .eh_frame. The same bytes serve as the stack. */
#include <stdlib.h>
#include <string.h>

#include "lib/unwind/unwind.h"
#include "tests/fuzz/fuzz.h"

#define TABLE_ADDRESS 0x100000U
#define HEADER_BYTES 12U
#define MAX_FRAMES 16U
#define MAX_WALKS 8U

static const struct kp_unwind_table *find_table(void *table, uint64_t)
{
	return table;
}

static bool read_word(void *context, uint64_t address, uint64_t *word)
{
	const struct kp_unwind_table *table = context;
	const uint64_t offset = address - table->start;

	if (offset > table->size - sizeof *word)
		return false;
	memcpy(word, table->bytes + offset, sizeof *word);
	return true;
}

static void walk_from(struct kp_unwind_table *table, uint64_t pc)
{
	static uint64_t cache[KP_UNWIND_CACHE_BYTES / sizeof(uint64_t)];
	const struct kp_unwind_target target = {
		.find_table = find_table, .read_word = read_word, .context = table, .cache = cache
	};
	struct kp_unwind_registers registers = { .pc = pc, .known = UINT32_MAX };
	uint64_t addresses[MAX_FRAMES];
	bool is_complete;

	for (size_t i = 0; i < KP_UNWIND_REGISTERS; i++)
		registers.value[i] = TABLE_ADDRESS + 8 * i;
	memset(cache, 0, sizeof cache);
	/* The second walk uses the cached rules. */
	for (int pass = 0; pass < 2; pass++) {
		const size_t depth =
			kp_unwind(&target, &registers, addresses, MAX_FRAMES, &is_complete);

		require(depth >= 1 && depth <= MAX_FRAMES);
	}
}

/* Starts inside the functions that the header's search table lists. */
static void walk_functions(struct kp_unwind_table *table)
{
	for (size_t i = 0; i < MAX_WALKS && HEADER_BYTES + 8 * (i + 1) <= table->size; i++) {
		int32_t offset;

		memcpy(&offset, table->bytes + HEADER_BYTES + 8 * i, sizeof offset);
		walk_from(table, TABLE_ADDRESS + (uint64_t)(int64_t)offset + 3 * i + 1);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct kp_unwind_table table = {
		.bytes = data, .start = TABLE_ADDRESS, .size = size, .eh_frame_hdr = TABLE_ADDRESS
	};
	uint32_t offset;

	if (size < HEADER_BYTES)
		return 0;
	walk_functions(&table);

	/* Again without the header, as in a static program. Its second word locates .eh_frame. */
	memcpy(&offset, data + 4, sizeof offset);
	const uint64_t start = (4 + (uint64_t)offset) % size;
	const size_t index_size =
		kp_unwind_build_index(&table, TABLE_ADDRESS + start, size - start, nullptr, 0);
	void *index = malloc(index_size);

	require(kp_unwind_build_index(&table, TABLE_ADDRESS + start, size - start, index,
				      index_size) == index_size);
	table.eh_frame_hdr = 0;
	table.index = index;
	walk_functions(&table);
	free(index);
	return 0;
}
