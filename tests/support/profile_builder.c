#include "tests/support/profile_builder.h"

#include <pty.h>

#include "gmon/format/kprof.h"

struct profile_builder *create_profile_builder(uint8_t build_id)
{
	struct profile_builder *builder = calloc(1, sizeof(*builder));

	ck_assert_ptr_nonnull(builder);
	kp_profile_init(&builder->profile);
	builder->metric = kp_profile_add_metric(&builder->profile, "cpu", KP_UNIT_NANOSECONDS);
	set_current_object(builder, "/nowhere/app", build_id);
	set_current_process(builder, 100, -1);
	return builder;
}

void set_current_object(struct profile_builder *builder, const char *path, uint8_t build_id)
{
	const struct kp_object_identity identity = {
		.kind = strstr(path, ".so") ? KP_OBJECT_LIBRARY : KP_OBJECT_EXECUTABLE,
		.build_id_size = 20,
		.build_id = { build_id },
	};

	builder->object = kp_profile_add_object(&builder->profile, &identity, path);
}

void set_current_process(struct profile_builder *builder, uint32_t pid, int32_t rank)
{
	const struct kp_process process = { .name = "app",
					    .pid = pid,
					    .rank = rank,
					    .executable = KP_PSEUDO_OBJECTS,
					    .metric = builder->metric,
					    .source = KP_SOURCE_PERF_CLOCK,
					    .rate = KP_NS_PER_SECOND / SAMPLE_NS,
					    .finished = true,
					    .instances = 1 };

	builder->process = kp_profile_add_process(&builder->profile, &process);
	set_current_thread(builder, pid, "app");
}

void set_current_thread(struct profile_builder *builder, uint64_t tid, const char *name)
{
	builder->thread = kp_profile_add_thread(&builder->profile, builder->process, tid, name);
}

static kp_id add_function_location(struct profile_builder *builder, const char *name)
{
	struct kp_profile *profile = &builder->profile;
	const uint64_t seed = profile->objects.at[builder->object].identity.build_id[0];
	const uint64_t start = (kp_hash_bytes(name, strlen(name), seed) >> 32 | 1) << 4;
	const struct kp_function function = { .start = start,
					      .end = start + 16,
					      .name = format_string("%.*s", (int)strcspn(name, "#"),
								    name),
					      .object = builder->object };
	const kp_id location = kp_profile_add_location(profile, builder->object, start + 4);

	profile->locations.at[location].function = kp_profile_add_function(profile, &function);
	return location;
}

static void add_weight(struct profile_builder *builder, uint64_t sample_count, kp_id leaf)
{
	const struct kp_weight weight = { sample_count * SAMPLE_NS, sample_count };
	const struct kp_bin bin = { .metric = builder->metric,
				    .process = builder->process,
				    .location = builder->profile.frames.at[leaf].location,
				    .cpu = builder->cpu,
				    .weight = weight };

	kp_profile_add_bin(&builder->profile, &bin);
	kp_profile_add_stack(&builder->profile,
			     &(struct kp_stack){ builder->metric, builder->thread, leaf, weight });
}

void add_samples(struct profile_builder *builder, uint64_t sample_count, const char *const *stack)
{
	kp_id frame = KP_NONE;

	for (; *stack; stack++)
		frame = kp_profile_add_frame(&builder->profile, frame,
					     add_function_location(builder, *stack));
	add_weight(builder, sample_count, frame);
}

void add_samples_at(struct profile_builder *builder, uint64_t sample_count, kp_id location)
{
	add_weight(builder, sample_count,
		   kp_profile_add_frame(&builder->profile, KP_NONE, location));
}

void add_calls(struct profile_builder *builder, const char *caller, const char *callee,
	       uint64_t calls)
{
	const kp_id from = add_function_location(builder, caller),
		    to = add_function_location(builder, callee);

	kp_profile_add_arc(&builder->profile,
			   &(struct kp_arc){ builder->process, from, to, calls });
	builder->profile.objects.at[builder->object].flags |= KP_OBJECT_INSTRUMENTED;
}

const char *save_profile(struct profile_builder *builder, const char *path)
{
	const char *error_message = "";

	ck_assert_msg(kp_kprof_write(&builder->profile, path, &error_message) == 0, "%s: %s", path,
		      error_message);
	return path;
}

static int pty_slave_fd;

static void redirect_stdout_to_pty(void)
{
	dup2(pty_slave_fd, STDOUT_FILENO);
}

char *run_on_terminal(unsigned short columns, unsigned short rows, const char *const *env,
		      const char *const *arguments)
{
	const struct winsize size = { .ws_row = rows, .ws_col = columns };
	const char *argv[16] = { kgmonctl_path() };
	char screen[1 << 16] = "";
	size_t length = 0;
	int master_fd;

	for (size_t i = 0; arguments[i]; i++)
		argv[i + 1] = arguments[i];
	if (openpty(&master_fd, &pty_slave_fd, nullptr, nullptr, &size) != 0)
		skip("there are no pseudo-terminals");

	struct process *tool =
		start_command((struct command){ argv, env, .prepare = redirect_stdout_to_pty });

	close(pty_slave_fd);
	while (length + 1 < sizeof(screen) && read(master_fd, &screen[length], 1) == 1)
		length += screen[length] != '\r';
	OK(finish_process(tool));
	close(master_fd);
	return format_string("%.*s", (int)length, screen);
}

char *find_line(const char *text, const char *substring)
{
	ASSERT_CONTAINS(text, substring);

	const char *from = strstr(text, substring);

	while (from > text && from[-1] != '\n')
		from--;

	char *line = format_string("%.*s", (int)strcspn(from, "\n"), from), *to = line;

	for (from = line; *from; from++)
		if (*from != ' ' || (to > line && to[-1] != ' '))
			*to++ = *from;
	*to = '\0';
	return line;
}

const char *get_string(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));

	ck_assert_msg(text, "no string at key \"%s\"", key);
	return text;
}
