#include "lib/unwind/cache.h"

void kp_cache_store(void *cache, uint64_t key, kp_packed_rules rules)
{
	struct kp_cache_slot *slot = kp_cache_slot(cache, key);

	atomic_store_explicit(&slot->rules, rules, memory_order_relaxed);
	atomic_store_explicit(&slot->check, key ^ rules, memory_order_relaxed);
}

static bool pack_column(const struct kp_cfi_rule *rule, unsigned column, kp_packed_rules *packed)
{
	int32_t slot = -(rule->operand / 8);

	if (rule->kind == KP_CFI_SAME_VALUE)
		return true;
	if (rule->kind != KP_CFI_OFFSET || rule->operand % 8 != 0 || slot <= 0 ||
	    slot >= 1 << KP_PACKED_SLOT_BITS)
		return false;
	*packed |= (uint64_t)slot << (KP_PACKED_KIND_BITS + column * KP_PACKED_SLOT_BITS);
	return true;
}

static bool has_packable_cfa(const struct kp_cfi_rule *cfa)
{
	return cfa->kind == KP_CFI_REGISTER &&
	       (cfa->number == KP_UNWIND_SP || cfa->number == KP_UNWIND_FP) && cfa->operand >= 0 &&
	       cfa->operand < 1 << (64 - KP_PACKED_OFFSET_SHIFT);
}

kp_packed_rules kp_pack_rules(const struct kp_cfi_rules *rules)
{
	const struct kp_cfi_row *row = &rules->row;

	if (row->columns[KP_CFI_RETURN].kind == KP_CFI_UNDEFINED)
		return KP_PACKED_OUTERMOST;
	if (rules->is_signal_frame || !has_packable_cfa(&row->cfa))
		return KP_PACKED_NONE;
#ifdef KP_UNWIND_LR
	if (rules->return_column != KP_UNWIND_LR)
		return KP_PACKED_NONE;
#endif

	kp_packed_rules packed =
		(uint64_t)row->cfa.operand << KP_PACKED_OFFSET_SHIFT |
		(row->cfa.number == KP_UNWIND_SP ? KP_PACKED_FROM_SP : KP_PACKED_FROM_FP);

	for (unsigned column = 0; column < KP_CFI_COLUMNS; column++)
		if (!pack_column(&row->columns[column], column, &packed))
			return KP_PACKED_NONE;
	return packed;
}
