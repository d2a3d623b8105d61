/*
 * The first threads get permanent records. Later ones are transient: their TID and name are in a
 * private cache, and are copied to each generation that holds their stacks.
 */
#ifndef KP_CORE_THREADS_H
#define KP_CORE_THREADS_H

#include "kernelprof/core/recorder.h"

/* A transient thread's handle is odd, and a record's ref is even. */
static inline bool kp_is_transient_thread(kp_ref thread)
{
	return thread % 2;
}

/*
 * If *thread is a cached transient thread, stores its TID and name in `words` and returns true.
 * Otherwise leaves a record's ref or 0 in *thread: that of "[others]" for an evicted thread.
 */
bool kp_read_transient_thread(struct kp_recorder *recorder, kp_ref *thread,
			      uint64_t words[KP_NODES_PER_THREAD]);

#endif
