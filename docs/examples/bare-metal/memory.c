/* Even freestanding code needs these: the compiler and the core call them. */
#include <stddef.h>

void *memcpy(void *destination, const void *source, size_t size);
void *memset(void *destination, int value, size_t size);
int memcmp(const void *left, const void *right, size_t size);

void *memcpy(void *destination, const void *source, size_t size)
{
	for (size_t i = 0; i < size; i++)
		((char *)destination)[i] = ((const char *)source)[i];
	return destination;
}

void *memset(void *destination, int value, size_t size)
{
	for (size_t i = 0; i < size; i++)
		((char *)destination)[i] = (char)value;
	return destination;
}

int memcmp(const void *left, const void *right, size_t size)
{
	const unsigned char *a = left, *b = right;

	for (size_t i = 0; i < size; i++)
		if (a[i] != b[i])
			return a[i] - b[i];
	return 0;
}
