/* A growable byte buffer. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "include/annotations.h"

/* All zeros is an empty buffer. */
struct kp_buffer {
	uint8_t *bytes;
	size_t size;
	size_t capacity;
	bool out_of_memory; /* an append failed, and later ones do nothing */
};

/* Returns space for `size` more bytes, or nullptr. The caller then adds to buffer->size. */
uint8_t *kp_buffer_reserve(struct kp_buffer *buffer, size_t size);

void kp_buffer_append(struct kp_buffer *buffer, const void *bytes, size_t size);
void kp_buffer_release(struct kp_buffer *buffer);
