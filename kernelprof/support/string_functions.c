/*
 * Private versions of the functions that compilers call implicitly. libc's use vector registers,
 * are not yet relocated when the first calls are counted, and may be intercepted by a sanitizer.
 */
#include <stdint.h>
#include <string.h>

typedef uint64_t __attribute__((may_alias, aligned(1))) word;

void *memcpy(void *destination, const void *source, size_t size)
{
	size_t offset = 0;

	for (; offset + sizeof(word) <= size; offset += sizeof(word))
		*(word *)((char *)destination + offset) =
			*(const word *)((const char *)source + offset);
	for (; offset < size; offset++)
		((char *)destination)[offset] = ((const char *)source)[offset];
	return destination;
}

void *memmove(void *destination, const void *source, size_t size)
{
	if ((uintptr_t)destination - (uintptr_t)source >= size)
		return memcpy(destination, source, size);
	while (size--)
		((char *)destination)[size] = ((const char *)source)[size];
	return destination;
}

void *memset(void *destination, int value, size_t size)
{
	size_t offset = 0;

	for (; offset + sizeof(word) <= size; offset += sizeof(word))
		*(word *)((char *)destination + offset) = (uint8_t)value * 0x0101010101010101ULL;
	for (; offset < size; offset++)
		((char *)destination)[offset] = (char)value;
	return destination;
}

int memcmp(const void *left, const void *right, size_t size)
{
	const uint8_t *a = left, *b = right;
	size_t offset = 0;

	while (offset + sizeof(word) <= size &&
	       *(const word *)(a + offset) == *(const word *)(b + offset))
		offset += sizeof(word);
	for (; offset < size; offset++)
		if (a[offset] != b[offset])
			return a[offset] - b[offset];
	return 0;
}

[[gnu::alias("memcmp")]] typeof(memcmp) bcmp;

size_t strlen(const char *text)
{
	size_t length = 0;

	while (text[length])
		length++;
	return length;
}
