/* A program with an instrumented, non-reentrant malloc that takes a lock. */
#include <stdatomic.h>

#include "tests/programs/scenario.h"

#define HEADER_BYTES 64

static _Alignas(HEADER_BYTES) char heap[64 << 20];
static size_t heap_used;
static pthread_mutex_t heap_lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local volatile bool is_in_allocator;
static atomic_long allocations;

OUT_OF_LINE static char *bump_allocate(size_t size)
{
	char *block = heap + heap_used + HEADER_BYTES;

	heap_used += HEADER_BYTES + (size + HEADER_BYTES - 1) / HEADER_BYTES * HEADER_BYTES;
	REQUIRE(heap_used <= sizeof heap);
	memcpy(block - sizeof size, &size, sizeof size);
	return block;
}

UNINSTRUMENTED void *allocate(size_t size)
{
	REQUIRE(!is_in_allocator);
	is_in_allocator = true;
	pthread_mutex_lock(&heap_lock);

	void *block = bump_allocate(size);

	SPIN(200);
	pthread_mutex_unlock(&heap_lock);
	is_in_allocator = false;
	allocations++;
	return block;
}

OUT_OF_LINE void *malloc(size_t size)
{
	return allocate(size);
}

OUT_OF_LINE void *calloc(size_t count, size_t size)
{
	return allocate(count * size);
}

OUT_OF_LINE void *realloc(void *old, size_t size)
{
	size_t old_size = 0;

	if (!old)
		return allocate(size);
	memcpy(&old_size, (char *)old - sizeof size, sizeof size);
	return memcpy(allocate(size), old, old_size < size ? old_size : size);
}

OUT_OF_LINE void free(void *block)
{
	(void)block;
}

OUT_OF_LINE static void *allocate_repeatedly(void *unused)
{
	for (int i = 0; i < 50000; i++) {
		void *volatile block = malloc(16);

		free(block);
	}
	return unused;
}

SCENARIO(defines_an_instrumented_malloc)
{
	const long before = allocations;

	allocate_repeatedly(NULL);
	REQUIRE(allocations - before == 50000);
	run_threads(3, allocate_repeatedly);
	run_in_child(work);
	EXPECT_ARC(allocate_repeatedly, malloc, 200000);
}
