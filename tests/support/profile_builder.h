/* Builds synthetic profiles, and runs kgmonctl on a pseudo-terminal. Not signal-safe. */
#pragma once

#include "gmon/model/profile.h"
#include "tests/support/test.h"

#define SAMPLE_NS 1000000

/* Samples and calls are attributed to the current metric, object, process, thread and CPU. */
struct profile_builder {
	struct kp_profile profile;
	kp_id metric, object, process, thread;
	uint32_t cpu;
};

/* Starts with the CPU time metric and one thread of "app". `build_id` is the ID's first byte. */
struct profile_builder *create_profile_builder(uint8_t build_id);

void set_current_object(struct profile_builder *builder, const char *path, uint8_t build_id);
void set_current_process(struct profile_builder *builder, uint32_t pid, int32_t rank);
void set_current_thread(struct profile_builder *builder, uint64_t tid, const char *name);

/* `stack` lists symbol names, outermost first; "f#2" is a second function named f. */
void add_samples(struct profile_builder *builder, uint64_t sample_count, const char *const *stack);
#define ADD_SAMPLES(builder, sample_count, ...) \
	add_samples(builder, sample_count, LIST(__VA_ARGS__))

/* `location` is unsymbolized, or belongs to a pseudo-object. */
void add_samples_at(struct profile_builder *builder, uint64_t sample_count, kp_id location);

void add_calls(struct profile_builder *builder, const char *caller, const char *callee,
	       uint64_t calls);

/* Returns `path`. */
const char *save_profile(struct profile_builder *builder, const char *path);

/* Returns kgmonctl's output on a pseudo-terminal of `columns` by `rows`. */
char *run_on_terminal(unsigned short columns, unsigned short rows, const char *const *env,
		      const char *const *arguments);

/*
 * Returns the first line of `text` that contains `substring`, with repeated spaces collapsed. Fails
 * the test if there is none.
 */
char *find_line(const char *text, const char *substring);

const char *get_string(const json_t *object, const char *key);
