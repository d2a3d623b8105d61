#include "lib/elf/symbols.h"

#include <string.h>

#include "lib/base/allocator.h"

#define MAX_ALIASES 64

static uint64_t get_bucket(const struct kp_symbol_table *elf, uint64_t address)
{
	return (address - elf->symbols.at[0].address) >> elf->bucket_shift;
}

void kp_symbol_table_build_index(struct kp_symbol_table *elf)
{
	if (elf->symbols.count < 2)
		return;
	const uint64_t last_address = elf->symbols.at[elf->symbols.count - 1].address;

	while (get_bucket(elf, last_address) >= elf->symbols.count)
		elf->bucket_shift++;
	elf->bucket_count = (uint32_t)get_bucket(elf, last_address) + 1;
	elf->bucket_starts = kp_memory_allocate((elf->bucket_count + 1) * sizeof(uint32_t));
	if (!elf->bucket_starts)
		return;
	for (kp_id id = 0; id < elf->symbols.count; id++)
		elf->bucket_starts[get_bucket(elf, elf->symbols.at[id].address) + 1]++;
	for (uint32_t bucket = 0; bucket < elf->bucket_count; bucket++)
		elf->bucket_starts[bucket + 1] += elf->bucket_starts[bucket];
}

uint32_t kp_symbol_table_upper_bound(const struct kp_symbol_table *elf, uint64_t address)
{
	uint32_t low = 0, high = elf->symbols.count;

	if (elf->bucket_starts && address >= elf->symbols.at[0].address) {
		const uint64_t bucket = KP_MIN(get_bucket(elf, address), elf->bucket_count - 1);

		low = elf->bucket_starts[bucket];
		high = elf->bucket_starts[bucket + 1];
	}
	while (low < high) {
		const uint32_t middle = low + (high - low) / 2;

		if (elf->symbols.at[middle].address <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const struct kp_elf_symbol *kp_symbol_table_find_by_address(const struct kp_symbol_table *elf,
							    uint64_t address)
{
	const uint32_t count = kp_symbol_table_upper_bound(elf, address);
	const struct kp_elf_symbol *best = nullptr;

	for (uint32_t back = 1; back <= KP_MIN(count, MAX_ALIASES); back++) {
		const struct kp_elf_symbol *symbol = &elf->symbols.at[count - back];

		if (symbol->address != elf->symbols.at[count - 1].address)
			break;
		if (address < symbol->end &&
		    (!best || symbol->is_visible_to_gprof > best->is_visible_to_gprof))
			best = symbol;
	}
	return best;
}

const struct kp_elf_symbol *kp_symbol_table_find_by_name(const struct kp_symbol_table *elf,
							 const char *name)
{
	for (kp_id id = 0; id < elf->symbols.count; id++)
		if (strcmp(elf->symbols.at[id].name, name) == 0)
			return &elf->symbols.at[id];
	return nullptr;
}
