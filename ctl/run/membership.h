/*
 * Decides which segments belong to a run. The run's number is in file names that all users can
 * list, so it proves nothing. Its key is only in the environment of its processes and in their
 * private segments, and is inherited across fork, exec and changes of UID.
 */
#pragma once

#include <sys/types.h>

#include "ctl/base/error.h"
#include "lib/shm/segment_directory.h"

#define KP_RUN_KEY_VARIABLE "KERNELPROF_RUN_KEY"

struct kp_membership {
	uint64_t key;
	uid_t *member_uids; /* accepted without a key, see below; the caller frees it */
	size_t member_uid_count;
};

enum kp_membership_status : uint8_t {
	KP_MEMBERSHIP_PENDING, /* the header is not written yet */
	KP_MEMBERSHIP_ACCEPTED,
	KP_MEMBERSHIP_REJECTED,
};

[[nodiscard]] bool kp_membership_init(struct kp_membership *membership, struct kp_error *error);

/*
 * Accepts the caller's own files and those with the key. The runtime of release 1.0.0 stores no
 * key, so a UID is also accepted once one of its processes is seen with the key in its environment.
 */
enum kp_membership_status kp_check_membership(struct kp_membership *membership, int fd,
					      const struct kp_segment_name *name);
