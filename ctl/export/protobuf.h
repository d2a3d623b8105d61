/* The two wire types of protocol buffers that pprof needs, and a gzip stream for the result. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <zlib.h>

#include "lib/base/buffer.h"

/* Appends to a packed array, which is then added with kp_protobuf_add_message. */
void kp_protobuf_add_varint(struct kp_buffer *array, uint64_t value);

void kp_protobuf_add_uint(struct kp_buffer *message, unsigned field, uint64_t value);
void kp_protobuf_add_string(struct kp_buffer *message, unsigned field, const char *text);

/* Clears `inner` for reuse. */
void kp_protobuf_add_message(struct kp_buffer *message, unsigned field, struct kp_buffer *inner);

void kp_gzip_begin(z_stream *gzip);

/* Compresses and clears `message`. `is_last` also finishes and releases the stream. */
void kp_gzip_write(z_stream *gzip, struct kp_buffer *message, bool is_last, FILE *out);
