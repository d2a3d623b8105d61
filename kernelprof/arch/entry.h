/*
 * What an entry stub (mcount, __fentry__, _mcount) does, in pseudo-code. `self` is the stub's
 * return address and `from` is that of the function that called it.
 *
 *	if (!kp_entry_state) goto slow                     relocations and TLS may not be ready
 *	switch (*kp_entry_state):
 *	off:      return
 *	parked:   if (--tls.park_countdown >= 0) return; goto slow
 *	on:       entry = the cache's entry for (from, self), or goto slow
 *	          if (entry.slot >= tls.row_slots) goto slow
 *	          tls.row[entry.slot]++                    atomic with respect to signal handlers
 *	          return
 *	tracing:  the same, but goto slow if !tls.ring; then append(entry.arc)
 *	other:    goto slow
 *	slow:     arc = kp_count_call(from, self); if (arc && tls.ring) append(arc)
 *
 * append reads the clock, increments the ring's head (also signal-atomically) and fills in that
 * entry as struct kp_trace_entry specifies.
 * The C slow path uses no vector register. Nothing reads the stack above the
 * function's own frame and return address, which may be the last mapped bytes.
 */
#pragma once

/* Values of union kp_state. The mode is its first byte. */
#define KP_STATE_OFF 0
#define KP_STATE_ON 1
#define KP_STATE_PARKED 2
#define KP_STATE_TRACING 0x10001

/* Offsets in struct kp_entry_tls. */
#define KP_TLS_ROW_SLOTS 0
#define KP_TLS_ROW_BASE 8
#define KP_TLS_RING 16
#define KP_TLS_PARK_COUNTDOWN 24

/*
 * Linear probing in the call cache starts at the byte offset
 *	((self * KP_CACHE_FACTOR ^ from) * KP_CACHE_FACTOR >> KP_CACHE_SHIFT) & mask
 * and continues until an entry's `self` is 0. Read `self`, `from`, slot and arc, and then `self`
 * again, in that order: an entry may be reused meanwhile.
 */
#define KP_CACHE_FACTOR 0x61c88647
#define KP_CACHE_SHIFT 22
#define KP_CACHE_MASK 0
#define KP_CACHE_SELF 32
#define KP_CACHE_FROM 40
#define KP_CACHE_SLOT 48 /* 32 bits, and then the arc */
#define KP_CACHE_STEP 32

/* Offsets in struct kp_ring_record and struct kp_trace_entry. */
#define KP_RING_HEAD 8
#define KP_RING_MASK 16
#define KP_RING_ENTRIES 56
#define KP_TRACE_CYCLES 8
#define KP_TRACE_STACK_POINTER 16
#define KP_TRACE_FIRST_ARGUMENT 24
#define KP_TRACE_ENTRY_BYTES 48

#ifndef __ASSEMBLER__

#include "include/segment.h"

/* The per-thread state that the entry stubs and trampolines access. */
extern thread_local struct kp_entry_tls {
	volatile uint64_t row_slots;
	volatile uintptr_t row_base; /* the row's address / 8, for a scaled addressing mode */
	struct kp_ring_record *volatile ring_record;
	int64_t park_countdown;
} kp_entry_tls;

/* The segment's state word; nullptr until the runtime has started. */
extern _Atomic(const _Atomic uint32_t *) kp_entry_state;

/* The entry stubs' slow path. Returns the arc if the call is to be traced, or else 0. */
kp_ref kp_count_call(uintptr_t from, uintptr_t self);

#endif
