#include "ctl/run/membership.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ctl/base/memory.h"
#include "include/segment.h"

bool kp_membership_init(struct kp_membership *membership, struct kp_error *error)
{
	uint64_t key;

	/* Early in boot, waiting for entropy would delay the service. */
	if (getrandom(&key, sizeof key, GRND_NONBLOCK) != sizeof key &&
	    getrandom(&key, sizeof key, GRND_INSECURE) != sizeof key)
		return kp_error_set(error, "cannot get a random number: %m");
	*membership = (struct kp_membership){ .key = key | 1 };
	return true;
}

/* Both checks go through one directory descriptor, so a reused PID cannot mix two processes. */
static FILE *open_environment(uint32_t pid, uid_t uid)
{
	char *path = kp_xasprintf("/proc/%u", pid);
	const int directory_fd = open(path, O_PATH | O_CLOEXEC);
	struct stat status;

	free(path);
	if (directory_fd < 0)
		return nullptr;

	const int fd = fstat(directory_fd, &status) == 0 && status.st_uid == uid
			       ? openat(directory_fd, "environ", O_RDONLY | O_CLOEXEC)
			       : -1;

	close(directory_fd);
	return fd < 0 ? nullptr : fdopen(fd, "r");
}

static bool has_key_in_environment(uint32_t pid, uid_t uid, uint64_t key)
{
	FILE *environment = open_environment(pid, uid);

	if (!environment)
		return false;

	char *expected = kp_xasprintf(KP_RUN_KEY_VARIABLE "=%" PRIu64, key);
	char *variable = nullptr;
	size_t capacity = 0;
	bool is_found = false;

	while (!is_found && getdelim(&variable, &capacity, '\0', environment) > 0)
		is_found = strcmp(variable, expected) == 0;
	free(variable);
	free(expected);
	fclose(environment);
	return is_found;
}

static bool accept_uid(struct kp_membership *membership, uid_t uid, uint32_t pid)
{
	for (size_t i = 0; i < membership->member_uid_count; i++)
		if (membership->member_uids[i] == uid)
			return true;
	if (!has_key_in_environment(pid, uid, membership->key))
		return false;
	*KP_APPEND(membership->member_uids, membership->member_uid_count) = uid;
	return true;
}

enum kp_membership_status kp_check_membership(struct kp_membership *membership, int fd,
					      const struct kp_segment_name *name)
{
	struct kp_segment header;
	struct stat status;
	uint64_t magic;

	if (fstat(fd, &status) != 0)
		return KP_MEMBERSHIP_REJECTED;
	if (status.st_uid == geteuid())
		return KP_MEMBERSHIP_ACCEPTED;
	if (!S_ISREG(status.st_mode))
		return KP_MEMBERSHIP_REJECTED;
	/* The writer stores the magic last, so it is read first. */
	if (pread(fd, &magic, sizeof magic, 0) != sizeof magic || !magic ||
	    pread(fd, &header, sizeof header, 0) != sizeof header)
		return KP_MEMBERSHIP_PENDING;
	return header.run_key == membership->key ||
			       (!header.run_key && accept_uid(membership, status.st_uid, name->pid))
		       ? KP_MEMBERSHIP_ACCEPTED
		       : KP_MEMBERSHIP_REJECTED;
}
