#include "tests/support/export_profiles.h"

#include "gmon/format/kprof.h"
#include "tests/support/test.h"

#define MS 1000000ULL
#define FUNCTION_BYTES 16
#define IDS(...) ((const kp_id[]){ __VA_ARGS__, KP_NONE })

struct generator {
	struct kp_profile profile;
	kp_id app, library, metric, process, thread;
	bool with_samples, with_stacks;
};

const char *build_unsafe_name_program(void)
{
	const char *original = build_program("exported.c", DEFAULT_BUILD);

	OK(RUN("objcopy", "--redefine-sym", format_string("renamed=%s", UNSAFE_NAME),
	       "--remove-section=.note.gnu.build-id", "--strip-debug", original, "app"));
	return format_string("%s/app", scratch_directory());
}

void profile_real_program(void)
{
	OK(KGMONCTL("run", "--", build_unsafe_name_program()));
}

void profile_page_faults(void)
{
	const char *app = build_unsafe_name_program();

	require_perf();
	OK(KGMONCTL("run", "--event", "page-faults", "--period", "7", "--", app));
	ck_assert(sum_function_field(REPORT("gmon.kprof"), "touch_pages", "self_events") > 1000);
}

void profile_with_start_off(void)
{
	OK(KGMONCTL("run", "--start", "off", "--", build_unsafe_name_program()));
}

static kp_id add_object(struct generator *generator, const char *path, enum kp_object_kind kind)
{
	const struct kp_object_identity identity = { .text_end = 1 << 30, .kind = kind };
	const kp_id object = kp_profile_add_object(&generator->profile, &identity, path);

	generator->profile.objects.at[object].flags = KP_OBJECT_HAS_NAMES | KP_OBJECT_HAS_LINES;
	return object;
}

static void init_generator(struct generator *generator)
{
	struct kp_profile *profile = &generator->profile;

	kp_profile_init(profile);
	generator->app = add_object(generator, "/nowhere/app", KP_OBJECT_EXECUTABLE);
	generator->library = add_object(generator, "/nowhere/libx.so", KP_OBJECT_LIBRARY);
	generator->metric = kp_profile_add_metric(profile, "cpu", KP_UNIT_NANOSECONDS);
	generator->process = kp_profile_add_process(
		profile, &(struct kp_process){ .name = "app",
					       .pid = 10,
					       .rank = -1,
					       .executable = generator->app,
					       .metric = generator->metric,
					       .source = KP_SOURCE_PERF_CLOCK,
					       .rate = 1000,
					       .instances = 1 });
	generator->thread = kp_profile_add_thread(profile, generator->process, 10, "first");
	profile->omissions = generator->with_stacks ? 0 : KP_OMITS_STACKS;
}

static void write_profile(struct generator *generator)
{
	const char *error_message = "";

	ck_assert_msg(kp_kprof_write(&generator->profile, "gmon.kprof", &error_message) == 0, "%s",
		      error_message);
	kp_profile_release(&generator->profile);
}

/* Returns a location in the new function. */
static kp_id add_function(struct generator *generator, kp_id object, const char *name)
{
	struct kp_profile *profile = &generator->profile;
	const uint64_t start = (uint64_t)profile->locations.count * FUNCTION_BYTES;
	const struct kp_function function = {
		.start = start,
		.end = start + FUNCTION_BYTES,
		.name = name,
		.object = object,
		.flags = object == generator->app ? KP_FUNCTION_INSTRUMENTED : 0,
	};
	const kp_id location = kp_profile_add_location(profile, object, start + 4);

	profile->locations.at[location].function = kp_profile_add_function(profile, &function);
	return location;
}

static void add_calls(struct generator *generator, kp_id caller, kp_id callee, uint64_t calls)
{
	kp_profile_add_arc(&generator->profile,
			   &(struct kp_arc){ generator->process, caller, callee, calls });
}

/* `locations` is ordered outermost first and ends with KP_NONE. */
static void add_stack(struct generator *generator, uint64_t milliseconds, const kp_id *locations)
{
	const struct kp_weight weight = { milliseconds * MS, milliseconds };
	struct kp_stack stack = { generator->metric, generator->thread, KP_NONE, weight };
	struct kp_bin bin = { .metric = generator->metric,
			      .process = generator->process,
			      .weight = weight };

	for (; generator->with_samples && *locations != KP_NONE; locations++) {
		bin.location = *locations;
		if (generator->with_stacks)
			stack.leaf =
				kp_profile_add_frame(&generator->profile, stack.leaf, *locations);
	}
	if (generator->with_samples)
		kp_profile_add_bin(&generator->profile, &bin);
	if (generator->with_stacks)
		kp_profile_add_stack(&generator->profile, &stack);
}

/*
 * One second in total: mutual recursion, a truncated stack, duplicate names and 64-bit call counts.
 */
static void generate_known_profile(struct generator generator)
{
	init_generator(&generator);

	const kp_id main_function = add_function(&generator, generator.app, "main");
	const kp_id parse = add_function(&generator, generator.app, "parse");
	const kp_id eval = add_function(&generator, generator.app, "eval");
	const kp_id unsafe = add_function(&generator, generator.app, UNSAFE_NAME);
	const kp_id copy = add_function(&generator, generator.library, "copy");
	const kp_id app_twin = add_function(&generator, generator.app, "twin");
	const kp_id library_twin = add_function(&generator, generator.library, "twin");

	add_calls(&generator, KP_ID_UNKNOWN, main_function, 1);
	add_calls(&generator, main_function, parse, 3);
	add_calls(&generator, parse, eval, 5000000000);
	add_calls(&generator, eval, parse, 40);
	add_calls(&generator, eval, eval, 7);
	add_calls(&generator, main_function, unsafe, 2);
	add_calls(&generator, main_function, app_twin, 9);
	add_calls(&generator, library_twin, app_twin, 1);
	add_stack(&generator, 300, IDS(main_function, parse, eval));
	add_stack(&generator, 150, IDS(main_function, parse, eval, parse, eval, eval));
	add_stack(&generator, 100, IDS(main_function, parse, copy));
	add_stack(&generator, 50, IDS(eval));
	add_stack(&generator, 30, IDS(main_function, parse, KP_ID_PROFILER));
	add_stack(&generator, 20, IDS(KP_ID_UNSAMPLED));
	generator.thread = kp_profile_add_thread(&generator.profile, generator.process, 11,
						 "</script>\033\";");
	add_stack(&generator, 200, IDS(main_function, unsafe));
	add_stack(&generator, 90, IDS(main_function, app_twin));
	add_stack(&generator, 60, IDS(main_function, library_twin));
	write_profile(&generator);
}

void make_known_profile(void)
{
	generate_known_profile((struct generator){ .with_samples = true, .with_stacks = true });
}

void make_profile_without_stacks(void)
{
	generate_known_profile((struct generator){ .with_samples = true });
}

void make_profile_without_samples(void)
{
	generate_known_profile((struct generator){ 0 });
}

void make_wide_profile(unsigned function_count)
{
	struct generator generator = { .with_samples = true, .with_stacks = true };
	kp_id deep_stack[KP_MAX_STACK_DEPTH + 1] = { 0 };

	init_generator(&generator);
	deep_stack[0] = add_function(&generator, generator.app, "main");
	for (unsigned i = function_count; i-- > 0;) {
		deep_stack[1] = add_function(&generator, generator.app, format_string("f%u", i));
		add_calls(&generator, deep_stack[0], deep_stack[1], i + 1);
		add_stack(&generator, 1, IDS(deep_stack[0], deep_stack[1]));
	}
	for (size_t i = 2; i < KP_MAX_STACK_DEPTH; i++)
		deep_stack[i] = deep_stack[1];
	deep_stack[KP_MAX_STACK_DEPTH] = KP_NONE;
	add_stack(&generator, function_count, deep_stack);
	write_profile(&generator);
}
