#include "lib/elf/clones.h"

#include <string.h>

/* The maximum number of symbols scanned between a clone and a global that might be its parent. */
#define MAX_PARENT_DISTANCE 4096

struct clone_info {
	size_t name_length; /* of the original function */
	enum kp_clone_kind kind;
};

struct parent {
	uint64_t name_hash;
	uint32_t scope;
	kp_id symbol;
};

#define PARENT_LAYOUT KP_ROW_LAYOUT(struct parent, symbol)

/* Suffixes such as .lto_priv.0, .llvm.N and .N are not here: they name distinct functions. */
static const struct {
	const char *word;
	enum kp_clone_kind kind;
} suffixes[] = {
	{ "isra", KP_CLONE_SPECIALIZED },
	{ "constprop", KP_CLONE_SPECIALIZED },
	{ "clone", KP_CLONE_SPECIALIZED },
	{ "specialized", KP_CLONE_SPECIALIZED },
	{ "localalias", KP_CLONE_SPECIALIZED },
	{ "simdclone", KP_CLONE_SPECIALIZED },
	{ "part", KP_CLONE_PART },
	{ "cold", KP_CLONE_FRAGMENT },
	{ "_omp_fn", KP_CLONE_FRAGMENT },
	{ "_omp_cpyfn", KP_CLONE_FRAGMENT },
	{ "omp_outlined", KP_CLONE_FRAGMENT },
	{ "_loopfn", KP_CLONE_FRAGMENT },
};

static enum kp_clone_kind classify_suffix(const char *word)
{
	const size_t length = strcspn(word, ".");

	for (size_t i = 0; i < KP_COUNT_OF(suffixes); i++)
		if (strncmp(word, suffixes[i].word, length) == 0 && !suffixes[i].word[length])
			return suffixes[i].kind;
	return KP_CLONE_NONE;
}

/*
 * A clone of a clone, such as f.part.0.isra.0, is of the kind that contains the smallest part of
 * the function.
 */
static struct clone_info parse_clone_name(const char *name)
{
	struct clone_info clone_info = { strlen(name), KP_CLONE_NONE };

	for (const char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.')) {
		const enum kp_clone_kind kind = classify_suffix(dot + 1);

		if (kind != KP_CLONE_NONE && clone_info.kind == KP_CLONE_NONE)
			clone_info.name_length = (size_t)(dot - name);
		clone_info.kind = KP_MAX(clone_info.kind, kind);
	}
	return clone_info;
}

enum kp_clone_kind kp_get_clone_kind(const char *name)
{
	return parse_clone_name(name).kind;
}

size_t kp_get_clone_base_length(const char *name)
{
	return parse_clone_name(name).name_length;
}

static struct parent make_parent_key(const char *name, struct clone_info clone_info, uint32_t scope)
{
	return (struct parent){ kp_hash_bytes(name, clone_info.name_length, (uintptr_t)suffixes),
				scope, KP_NONE };
}

/*
 * The original function takes precedence over its clones. On allocation failure, clones have no
 * parent.
 */
static void index_parents(struct kp_clones *clones)
{
	for (kp_id id = 0; id < clones->elf->symbols.count; id++) {
		const struct kp_elf_symbol *symbol = &clones->elf->symbols.at[id];

		if (!symbol->is_visible_to_gprof)
			continue;

		const struct clone_info clone_info = parse_clone_name(symbol->name);
		const struct parent key = make_parent_key(symbol->name, clone_info, symbol->scope);
		const kp_id row = kp_table_intern(&clones->parents, PARENT_LAYOUT, &key);
		struct parent *parents = clones->parents.at;

		if (row != KP_NONE &&
		    (parents[row].symbol == KP_NONE || clone_info.kind == KP_CLONE_NONE))
			parents[row].symbol = id;
	}
	clones->is_indexed = true;
}

static const struct kp_elf_symbol *find_parent(struct kp_clones *clones, const char *name,
					       struct clone_info clone_info, uint32_t scope)
{
	const struct parent key = make_parent_key(name, clone_info, scope);
	const kp_id row = kp_table_find(&clones->parents, PARENT_LAYOUT, &key);

	if (row == KP_NONE)
		return nullptr;

	const struct kp_elf_symbol *found =
		&clones->elf->symbols.at[((struct parent *)clones->parents.at)[row].symbol];

	return parse_clone_name(found->name).name_length == clone_info.name_length &&
			       memcmp(found->name, name, clone_info.name_length) == 0
		       ? found
		       : nullptr;
}

/*
 * A static C function may survive only as a clone, while another file has a global of the same
 * name. A file's code is contiguous, so a third file's symbol between the two reveals that case.
 * Mangled names distinguish statics, and fragments are in separate sections.
 */
static bool is_unrelated_global(const struct kp_elf_symbol *clone, struct clone_info clone_info,
				const struct kp_elf_symbol *global)
{
	const struct kp_elf_symbol *first = KP_MIN(clone, global);
	const size_t distance = (size_t)(KP_MAX(clone, global) - first);

	if (clone_info.kind == KP_CLONE_FRAGMENT || strncmp(clone->name, "_Z", 2) == 0)
		return false;
	for (size_t i = 1; i < KP_MIN(distance, MAX_PARENT_DISTANCE); i++)
		if (first[i].scope != 0 && first[i].scope != clone->scope)
			return true;
	return false;
}

const struct kp_elf_symbol *kp_clone_parent(struct kp_clones *clones,
					    const struct kp_elf_symbol *symbol)
{
	const struct clone_info clone_info = parse_clone_name(symbol->name);

	if (clone_info.kind == KP_CLONE_NONE)
		return symbol->is_visible_to_gprof ? symbol : nullptr;
	if (!clones->is_indexed)
		index_parents(clones);

	const struct kp_elf_symbol *local =
		find_parent(clones, symbol->name, clone_info, symbol->scope);

	if (local && kp_get_clone_kind(local->name) == KP_CLONE_NONE)
		return local;

	const struct kp_elf_symbol *global = find_parent(clones, symbol->name, clone_info, 0);

	return global && !is_unrelated_global(symbol, clone_info, global) ? global : local;
}

void kp_clones_release(struct kp_clones *clones)
{
	kp_table_release(&clones->parents, PARENT_LAYOUT);
}

/* Skips ".N", ".clone.N" or ".constprop.N". Returns nullptr at any other suffix. */
static const char *skip_accepted_suffix(const char *dot)
{
	const char *next = dot + 1;

	if (strncmp(next, "clone.", strlen("clone.")) == 0)
		next += strlen("clone.");
	else if (strncmp(next, "constprop.", strlen("constprop.")) == 0)
		next += strlen("constprop.");
	const char *end = next + strspn(next, "0123456789");

	return end > next && (*end == '.' || *end == '\0') ? end : nullptr;
}

/*
 * After an accepted suffix, gprof reads past the NUL and tests the next string of the table as
 * well. If in doubt this returns false, which attributes time to no function.
 */
bool kp_gprof_keeps_local(const char *name, size_t remaining_size)
{
	const char *const limit = name + remaining_size;

	while (name && name < limit) {
		name += strcspn(name, ".$");
		if (*name != '.')
			return *name == '\0';
		name = skip_accepted_suffix(name);
		if (name && *name == '\0')
			name++;
	}
	return false;
}
