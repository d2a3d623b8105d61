#include "kernelprof/core/threads.h"

#include "kernelprof/core/records.h"

#define MAX_THREADS 16384
#define MAX_EVICTION_ATTEMPTS 16

/* The cache evicts with the second-chance algorithm, so threads that are being sampled stay. */
struct kp_transient_thread {
	_Atomic kp_ref handle; /* 0 while the slot is written */
	_Atomic uint32_t is_referenced;
	uint64_t tid;
	char name[KP_THREAD_NAME_BYTES];
};

/* The limit on thread records, and also the cache's capacity. */
static uint32_t get_max_threads(const struct kp_recorder *recorder)
{
	return KP_MIN(MAX_THREADS, kp_get_quota(recorder, KP_RECORD_THREAD) / 2 /
					   (uint32_t)sizeof(struct kp_thread_record));
}

static void copy_name(char destination[KP_THREAD_NAME_BYTES], const char *name)
{
	for (size_t i = 0; i < KP_THREAD_NAME_BYTES; i++)
		destination[i] = *name ? *name++ : '\0';
}

static kp_ref create_thread_record(struct kp_recorder *recorder, uint64_t tid, const char *name)
{
	kp_ref ref;
	struct kp_thread_record *thread =
		kp_claim_record(recorder, KP_RECORD_THREAD, sizeof *thread, &ref);

	if (!thread)
		return 0;
	thread->tid = tid;
	copy_name(thread->name, name);
	kp_publish_record(&thread->record, KP_RECORD_THREAD);
	return ref;
}

static kp_ref get_other_threads(struct kp_recorder *recorder)
{
	if (!atomic_load(&recorder->other_threads))
		atomic_store(&recorder->other_threads,
			     create_thread_record(recorder, 0, "[others]"));
	return atomic_load(&recorder->other_threads);
}

/* Private memory is never freed, so only the first caller allocates. */
static bool allocate_cache(struct kp_recorder *recorder)
{
	const size_t size = get_max_threads(recorder) * sizeof(struct kp_transient_thread);

	if (size && !atomic_exchange(&recorder->has_requested_thread_cache, 1))
		atomic_store(&recorder->thread_cache,
			     (struct kp_transient_thread *)recorder->port.allocate(
				     recorder->port.context, size));
	return atomic_load(&recorder->thread_cache) != NULL;
}

static struct kp_transient_thread *get_cache_slot(const struct kp_recorder *recorder, kp_ref handle)
{
	return &atomic_load(&recorder->thread_cache)[handle / 2 % get_max_threads(recorder)];
}

static kp_ref create_transient_thread(struct kp_recorder *recorder, uint64_t tid, const char *name)
{
	struct kp_transient_thread *slot;
	unsigned attempts = 0;
	kp_ref handle;

	do {
		handle = atomic_fetch_add(&recorder->thread_serial, 1) * 2 + 1;
		slot = get_cache_slot(recorder, handle);
	} while (atomic_exchange(&slot->is_referenced, 0) && ++attempts < MAX_EVICTION_ATTEMPTS);
	atomic_store(&slot->handle, 0);
	atomic_thread_fence(memory_order_release);
	slot->tid = tid;
	copy_name(slot->name, name);
	atomic_store(&slot->handle, handle);
	return handle;
}

kp_ref kp_add_thread(struct kp_recorder *recorder, uint64_t tid, const char *name)
{
	if (atomic_load(&recorder->bytes_of_kind[KP_RECORD_THREAD]) <
	    get_max_threads(recorder) * sizeof(struct kp_thread_record))
		return create_thread_record(recorder, tid, name);
	return allocate_cache(recorder) ? create_transient_thread(recorder, tid, name)
					: get_other_threads(recorder);
}

void kp_rename_thread(struct kp_recorder *recorder, kp_ref thread, const char *name)
{
	if (kp_is_transient_thread(thread)) {
		struct kp_transient_thread *slot = get_cache_slot(recorder, thread);

		if (atomic_load(&slot->handle) == thread)
			copy_name(slot->name, name);
	} else if (thread) {
		struct kp_thread_record *record = kp_record_at(recorder, thread, sizeof *record);

		if (record->tid)
			copy_name(record->name, name);
	}
}

bool kp_read_transient_thread(struct kp_recorder *recorder, kp_ref *thread,
			      uint64_t words[KP_NODES_PER_THREAD])
{
	if (!kp_is_transient_thread(*thread))
		return false;

	struct kp_transient_thread *slot = get_cache_slot(recorder, *thread);
	words[0] = slot->tid;
	__builtin_memcpy(&words[1], slot->name, sizeof slot->name);
	atomic_thread_fence(memory_order_acquire);
	if (atomic_load(&slot->handle) != *thread) {
		*thread = get_other_threads(recorder);
		return false;
	}
	atomic_store(&slot->is_referenced, 1);
	return true;
}
