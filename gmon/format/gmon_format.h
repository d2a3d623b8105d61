/* What the writer and the reader of gmon.out share. Private to gmon/. */
#pragma once

#include "lib/elf/symbols.h"

#define KP_GMON_MAGIC "gmon"
#define KP_GMON_VERSION 1
#define KP_GMON_SIGNATURE "KP"

struct kp_gmon_header {
	char magic[4];
	uint32_t version;
	/* gprof ignores the rest, which is zero in glibc's files. */
	char signature[3];
	uint8_t has_sampled_arcs; /* they count samples, not calls */
	uint8_t build_id[8];      /* the start of the executable's, or zeros */
};

enum kp_gmon_tag : uint8_t {
	KP_GMON_HISTOGRAM,
	KP_GMON_ARC,
	KP_GMON_BASIC_BLOCKS,
};

/* Follows a histogram's two addresses. */
struct kp_gmon_histogram {
	uint32_t bins;
	uint32_t rate;
	char dimension[15];
	char abbreviation;
};

/* Large event counts are in tenths of an SI prefix, as in "Mcycles". */
#define KP_GMON_PREFIXES "kMGTPE"
#define KP_GMON_PREFIXED_RATE 10

/* The address of all callers outside the executable. gprof must have a symbol there. */
uint64_t kp_gmon_get_outside_caller(const struct kp_symbol_table *elf);
