/* The executable mappings of another process. */
#pragma once

#include "ctl/collector/dso.h"
#include "ctl/proc/maps.h"
#include "kernelprof/core/recorder.h"

struct kp_code_mapping {
	uint64_t start;
	uint64_t end;
	uint64_t offset;
	struct kp_dso *dso; /* nullptr for anonymous code */
	bool is_relocated;  /* the fields below are valid */
	uint64_t load_bias;
	struct kp_unwind_table table;
	uint64_t *trampoline_sites; /* a cache, if this is the runtime's trampoline area */
	kp_ref object;              /* 0 until it is in the process's segment */
};

/* Mappings are sorted and disjoint. Initialize with only `pid` and `dso_cache` set. */
struct kp_address_space {
	pid_t pid;
	struct kp_dso_cache *dso_cache;
	struct kp_code_mapping *mappings;
	size_t count;
	char *executable;                    /* its path, or nullptr */
	uint64_t runtime_start, runtime_end; /* the text of a runtime that delegates sampling */
};

/* Replaces overlapped mappings. The first file mapped after a clear is the executable. */
void kp_address_space_map(struct kp_address_space *space, const struct kp_maps_entry *entry);

/* Adds the mappings in /proc/PID/maps. */
void kp_address_space_load(struct kp_address_space *space);

void kp_address_space_copy(struct kp_address_space *child, const struct kp_address_space *parent);
void kp_address_space_clear(struct kp_address_space *space);

bool kp_is_code_address(const struct kp_address_space *space, uint64_t address);

/* The return address of the call site whose trampoline contains `address`, or 0. */
uint64_t kp_find_trampoline_site(struct kp_address_space *space, uint64_t address);
/* Whether `address` is in the runtime or in its call-site trampolines. */
bool kp_is_runtime_address(const struct kp_address_space *space, uint64_t address);

/* Whether `address` is in the first instructions after its object's entry point. */
bool kp_is_entry_code(struct kp_address_space *space, uint64_t address);
const struct kp_unwind_table *kp_find_unwind_table(struct kp_address_space *space,
						   uint64_t address);

/* These cache object refs. Call kp_reset_object_refs before switching to another recorder. */
kp_location kp_resolve_address(struct kp_address_space *space, struct kp_recorder *recorder,
			       uint64_t address);
kp_ref kp_add_executable_object(struct kp_address_space *space, struct kp_recorder *recorder);
void kp_reset_object_refs(struct kp_address_space *space);
