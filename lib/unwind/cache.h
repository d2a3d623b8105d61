/*
 * Caches the rules of ordinary frames, each packed into one word.
 *
 * A slot holds that word, and the word XORed with a hash of the address and the object's
 * generation. Any thread or handler may write a slot at any time, with two plain stores. A reader
 * that sees halves of different writes finds that they do not give its hash, and treats it as a
 * miss.
 */
#ifndef KP_UNWIND_CACHE_H
#define KP_UNWIND_CACHE_H

#include <stdatomic.h>

#include "lib/unwind/rules.h"

enum kp_packed_kind {
	KP_PACKED_NONE,   /* not cached, or too unusual to pack */
	KP_PACKED_NO_FDE, /* the table has no entry */
	KP_PACKED_OUTERMOST,
	KP_PACKED_FROM_SP,
	KP_PACKED_FROM_FP,
};

/* From the low end: the kind, each column's slot, and the CFA's offset in bytes. */
typedef uint64_t kp_packed_rules;

#define KP_PACKED_KIND_BITS 3
#define KP_PACKED_SLOT_BITS 12
#define KP_PACKED_OFFSET_SHIFT (KP_PACKED_KIND_BITS + KP_CFI_COLUMNS * KP_PACKED_SLOT_BITS)

struct kp_cache_slot {
	_Atomic uint64_t check;
	_Atomic kp_packed_rules rules;
};

static inline enum kp_packed_kind kp_get_packed_kind(kp_packed_rules rules)
{
	return (enum kp_packed_kind)(rules % (1U << KP_PACKED_KIND_BITS));
}

/* How many bytes below the CFA the column is saved, or 0 if it keeps its value. */
static inline uint64_t kp_get_packed_offset(kp_packed_rules rules, enum kp_cfi_column column)
{
	return (rules >> (KP_PACKED_KIND_BITS + column * KP_PACKED_SLOT_BITS)) %
	       (1U << KP_PACKED_SLOT_BITS) * 8;
}

static inline uint64_t kp_cache_make_key(uint64_t pc, uint32_t generation)
{
	return pc * 0x9e3779b97f4a7c15ULL ^ generation * 0xc2b2ae3d27d4eb4fULL;
}

static inline struct kp_cache_slot *kp_cache_slot(void *cache, uint64_t key)
{
	return (struct kp_cache_slot *)cache +
	       (key >> 48) % (KP_UNWIND_CACHE_BYTES / sizeof(struct kp_cache_slot));
}

static inline kp_packed_rules kp_cache_find(void *cache, uint64_t key)
{
	struct kp_cache_slot *slot = kp_cache_slot(cache, key);
	kp_packed_rules rules = atomic_load_explicit(&slot->rules, memory_order_relaxed);
	uint64_t check = atomic_load_explicit(&slot->check, memory_order_relaxed);

	return (check ^ rules) == key ? rules : KP_PACKED_NONE;
}

void kp_cache_store(void *cache, uint64_t key, kp_packed_rules rules);
kp_packed_rules kp_pack_rules(const struct kp_cfi_rules *rules);

#endif
