#include "kernelprof/patching/sites.h"

#include "kernelprof/patching/text_pages.h"
#include "kernelprof/support/log.h"

/* Each patched page can add two mappings, and vm.max_map_count is 65,530 by default. */
#define MAX_SITES 12288
#define BUCKET_COUNT 1024

static _Atomic(struct kp_call_site *) buckets[BUCKET_COUNT];
static struct kp_call_site *free_sites;
static _Atomic uint32_t site_count;
static _Atomic uint32_t parked_count, trampoline_count;
static _Atomic int patch_error;
static _Atomic bool is_locked;

static void publish_counts(void)
{
	const struct kp_process_state *process = kp_get_process();

	if (!process)
		return;
	atomic_store(&process->recorder.segment->parked_sites, parked_count);
	atomic_store(&process->recorder.segment->trampoline_sites, trampoline_count);
	atomic_store(&process->recorder.segment->patch_error, atomic_load(&patch_error));
}

bool kp_is_patching_enabled(void)
{
	return !atomic_load(&patch_error);
}

bool kp_can_add_site(void)
{
	return atomic_load(&site_count) < MAX_SITES;
}

bool kp_has_parked_sites(void)
{
	return parked_count != 0;
}

void kp_disable_patching(int reason)
{
	int expected = 0;

	if (atomic_compare_exchange_strong(&patch_error, &expected, reason))
		kp_log_debug("call site patching is disabled:  ", kp_describe_errno(reason));
	publish_counts();
}

bool kp_sites_try_lock(void)
{
	return !atomic_exchange(&is_locked, true);
}

void kp_sites_lock(void)
{
	while (!kp_sites_try_lock())
		kp_sleep_backoff();
}

void kp_sites_unlock(void)
{
	kp_protect_text();
	publish_counts();
	atomic_store(&is_locked, false);
}

static _Atomic(struct kp_call_site *) *get_bucket(uintptr_t self)
{
	return &buckets[(self * 0x9e3779b97f4a7c15ULL >> 32) % BUCKET_COUNT];
}

static bool is_loaded(const struct kp_call_site *site)
{
	return atomic_load(&site->object->generation) == site->object_generation;
}

struct kp_call_site *kp_site_find(uintptr_t self)
{
	struct kp_call_site *site = atomic_load(get_bucket(self));

	while (site && (site->self != self || !is_loaded(site)))
		site = atomic_load(&site->next);
	return site;
}

struct kp_call_site *kp_site_add(uintptr_t self)
{
	struct kp_call_site *site = kp_site_find(self);

	if (site || !kp_can_add_site())
		return site;
	struct kp_loaded_object *object = kp_resolve_object(self - 1);
	const uint32_t generation = object ? atomic_load(&object->generation) : 0;
	if (!object || !kp_may_cache_calls(object))
		return nullptr;
	if ((site = free_sites))
		free_sites = atomic_load(&site->next);
	else if (!(site = kp_arena_allocate(&kp_runtime.memory, sizeof *site)))
		return nullptr;
	site->self = self;
	site->trampoline = nullptr;
	site->object = object;
	site->object_generation = generation;
	site->is_parked = false;
	site->is_unpatchable = !kp_decode_entry_call(self, &site->call);
	if (site->is_unpatchable)
		site->call.size = 0;
	atomic_store(&site->next, atomic_load(get_bucket(self)));
	atomic_store(get_bucket(self), site);
	atomic_fetch_add(&site_count, 1);
	return site;
}

static bool patch_site(const struct kp_call_site *site, const struct kp_instruction *old,
		       const struct kp_instruction *new)
{
	const int error = kp_patch_text(site->self, old, new);

	if (error == -EACCES || error == -EPERM || error == -ENOSYS)
		kp_disable_patching(-error);
	return !error;
}

bool kp_site_redirect(struct kp_call_site *site, const struct kp_instruction *call,
		      struct kp_trampoline *trampoline)
{
	if (!kp_is_patching_enabled() || !patch_site(site, &site->call, call))
		return false;
	site->call = *call;
	site->trampoline = trampoline;
	trampoline_count++;
	return true;
}

void kp_site_park(struct kp_call_site *site)
{
	if (!site->call.size || site->is_parked || !kp_is_patching_enabled())
		return;
	const struct kp_instruction nop = kp_encode_nop(site->self, &site->call);

	/* Set before patching, so that the child of a concurrent fork restores the site. */
	site->is_parked = true;
	parked_count++;
	if (patch_site(site, &site->call, &nop))
		return;
	site->is_parked = false;
	parked_count--;
	site->call.size = 0;
	site->is_unpatchable = true;
}

bool kp_restore_sites(void)
{
	bool are_all_restored = true;

	for (size_t i = 0; i < BUCKET_COUNT; i++) {
		for (auto site = atomic_load(&buckets[i]); site; site = atomic_load(&site->next)) {
			if (!site->is_parked)
				continue;
			const struct kp_instruction nop = kp_encode_nop(site->self, &site->call);
			if (is_loaded(site) && !patch_site(site, &nop, &site->call)) {
				are_all_restored = false;
				continue;
			}
			site->is_parked = false;
			parked_count--;
		}
	}
	return are_all_restored;
}

static void free_site(struct kp_call_site *site)
{
	if (site->trampoline) {
		kp_trampoline_free(site->trampoline);
		trampoline_count--;
	}
	parked_count -= site->is_parked;
	atomic_fetch_sub(&site_count, 1);
	atomic_store(&site->next, free_sites);
	free_sites = site;
}

void kp_remove_unloaded_sites(void)
{
	for (size_t i = 0; i < BUCKET_COUNT && atomic_load(&site_count); i++) {
		_Atomic(struct kp_call_site *) *link = &buckets[i];
		struct kp_call_site *site;

		while ((site = atomic_load(link))) {
			if (kp_is_object_unloaded(site->object, site->object_generation)) {
				atomic_store(link, atomic_load(&site->next));
				free_site(site);
			} else {
				link = &site->next;
			}
		}
	}
}
