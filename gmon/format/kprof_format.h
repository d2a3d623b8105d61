/* What the writer and the reader of .kprof share. Private to gmon/. */
#pragma once

#include "gmon/model/schema.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the formats are little-endian");

#define KP_KPROF_MAGIC "\x89KPROF\r\n"
#define KP_KPROF_VERSION 1

struct kp_kprof_header {
	char magic[8];
	uint64_t checksum; /* of all that follows it */
	uint64_t size;     /* of the whole file */
	uint32_t version;
	uint32_t omissions;
};

#define KP_KPROF_CHECKED_FROM offsetof(struct kp_kprof_header, size)

uint64_t kp_kprof_checksum(const uint8_t *file, size_t size);

/* Validates the header of a file of `size` bytes. -ENOMSG: it is not a .kprof. */
int kp_kprof_check_header(const void *start, size_t start_size, uint64_t size,
			  const char **error_message);
