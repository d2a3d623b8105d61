#include "kernelprof/core/index.h"

#define INITIAL_CAPACITY 256

struct kp_index_table {
	_Atomic(struct kp_index_table *) previous; /* searched too, until it has been copied */
	uint32_t mask;
	_Atomic uint32_t count;
	_Atomic uint32_t is_growing;
	_Atomic uint64_t entries[]; /* the hash in the high half and the ref in the low, or 0 */
};

kp_ref kp_index_next(const struct kp_recorder *recorder, struct kp_index_search *search)
{
	if (!search->probes)
		search->table = atomic_load(&recorder->index);
	while (search->table) {
		const struct kp_index_table *table = search->table;
		const uint32_t position = (search->hash + search->steps++) & table->mask;
		const uint64_t entry = atomic_load(&table->entries[position]);

		search->probes++;
		if (!entry || search->steps > table->mask) {
			search->table = atomic_load(&table->previous);
			search->steps = 0;
		} else if (entry >> 32 == search->hash) {
			return (kp_ref)entry;
		}
	}
	return 0;
}

static void insert_entry(struct kp_index_table *table, uint64_t entry)
{
	for (uint32_t step = 0; step <= table->mask; step++) {
		_Atomic uint64_t *slot = &table->entries[((entry >> 32) + step) & table->mask];
		uint64_t empty = 0;

		/* Races with any other thread or signal handler that adds a record. */
		if (!atomic_load(slot) && atomic_compare_exchange_strong(slot, &empty, entry)) {
			atomic_fetch_add(&table->count, 1);
			return;
		}
	}
}

static void grow_index(struct kp_recorder *recorder, struct kp_index_table *old)
{
	const uint32_t capacity = old ? 2 * (old->mask + 1) : INITIAL_CAPACITY;
	struct kp_index_table *table = recorder->port.allocate(
		recorder->port.context, sizeof *table + capacity * sizeof table->entries[0]);

	if (!table)
		return;
	table->mask = capacity - 1;
	atomic_store(&table->previous, old);
	atomic_store(&recorder->index, table);
	for (uint32_t i = 0; old && i <= old->mask; i++) {
		const uint64_t entry = atomic_load(&old->entries[i]);
		if (entry)
			insert_entry(table, entry);
	}
	atomic_store(&table->previous, NULL);
}

bool kp_index_reserve(struct kp_recorder *recorder)
{
	struct kp_index_table *table = atomic_load(&recorder->index);

	if (!table) {
		grow_index(recorder, NULL);
		return atomic_load(&recorder->index) != NULL;
	}
	/* One caller grows it, while the others insert into the free half. */
	if (atomic_load(&table->count) > table->mask / 2 &&
	    !atomic_exchange(&table->is_growing, 1)) {
		grow_index(recorder, table);
		if (atomic_load(&recorder->index) != table)
			return true;
		atomic_store(&table->is_growing, 0);
		return atomic_load(&table->count) < table->mask - table->mask / 8;
	}
	return true;
}

void kp_index_add(struct kp_recorder *recorder, uint32_t hash, kp_ref ref)
{
	insert_entry(atomic_load(&recorder->index), (uint64_t)hash << 32 | ref);
}
