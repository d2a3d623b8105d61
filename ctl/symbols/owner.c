#include "ctl/symbols/owner.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ctl/base/memory.h"

/* For a profile that root saved: it has KP_OBJECT_UNTRUSTED, but not the UID. */
static const struct kp_credentials nobody = { 65534, 65534 };

struct owner_entry {
	const char *key;
	const char *path;
	struct kp_credentials owner;
};

/* A tsearch tree. It is separate from the profiles, which are copied, summed and subtracted. */
static void *owner_entries;

static int compare_entries(const void *left, const void *right)
{
	const struct owner_entry *a = left, *b = right;
	const int order = strcmp(a->key, b->key);

	return order ? order : strcmp(a->path, b->path);
}

static struct owner_entry *find_entry(const struct kp_object *object)
{
	const struct owner_entry probe = { .key = object->key, .path = object->path };
	struct owner_entry **node = tfind(&probe, &owner_entries, compare_entries);

	return node ? *node : nullptr;
}

static void add_entry(const struct kp_object *object, struct kp_credentials owner)
{
	struct owner_entry *entry = kp_xcalloc(1, sizeof(*entry));

	*entry = (struct owner_entry){ kp_xstrdup(object->key), kp_xstrdup(object->path), owner };
	kp_check_alloc(tsearch(entry, &owner_entries, compare_entries));
}

void kp_record_object_owner(struct kp_profile *profile, kp_id first_object,
			    struct kp_credentials owner)
{
	if (geteuid() != 0)
		return;
	for (kp_id id = KP_MAX(first_object, KP_PSEUDO_OBJECTS); id < profile->objects.count;
	     id++) {
		struct kp_object *object = &profile->objects.at[id];
		struct owner_entry *entry = find_entry(object);

		if (!entry)
			add_entry(object, owner);
		else if (owner.uid == 0) /* a process of root has mapped the same file */
			entry->owner = owner;
		if (kp_get_object_owner(object).uid != 0)
			object->flags |= KP_OBJECT_UNTRUSTED;
	}
}

struct kp_credentials kp_get_object_owner(const struct kp_object *object)
{
	const struct owner_entry *entry = find_entry(object);

	if (entry)
		return entry->owner;
	return object->flags & KP_OBJECT_UNTRUSTED && geteuid() == 0 ? nobody
								     : (struct kp_credentials){};
}

struct owner_job {
	struct kp_running_processes processes;
	uid_t uid;
	kp_owner_function *function;
	void *context;
};

static void open_owner_files(void *context)
{
	struct owner_job *job = context;
	const struct kp_profile *profile = job->processes.profile;

	for (kp_id id = KP_PSEUDO_OBJECTS; id < profile->objects.count; id++)
		if (kp_get_object_owner(&profile->objects.at[id]).uid == job->uid)
			kp_preopen_object(&profile->objects.at[id], job->uid, &job->processes);
}

static bool call_function(void *context, struct kp_buffer *output)
{
	struct owner_job *job = context;

	return job->function(job->context, &job->processes, output);
}

bool kp_run_as_owner(const struct kp_profile *profile, struct kp_credentials owner,
		     kp_owner_function *function, void *context, struct kp_buffer *output)
{
	struct owner_job job = { { .profile = profile }, owner.uid, function, context };
	const struct kp_worker_job worker = { owner, open_owner_files, call_function, &job };
	const bool has_succeeded =
		owner.uid == 0 ? call_function(&job, output) : kp_run_worker(&worker, output);

	free(job.processes.pids);
	return has_succeeded;
}
