/* The input is an executable. A gmon.out that references each of its symbols is then encoded. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "gmon/format/gmon_out.h"
#include "tests/fuzz/fuzz.h"

static void write_profile(const struct kp_symbol_table *elf, const char *path)
{
	struct kp_buffer file = { 0 };
	struct kp_profile profile;
	const char *error_message;

	kp_profile_init(&profile);

	const kp_id object = kp_profile_add_object(&profile, &elf->identity, path);
	const kp_id metric = kp_profile_add_metric(&profile, "cpu", KP_UNIT_NANOSECONDS);
	const kp_id process = kp_profile_add_process(
		&profile, &(struct kp_process){ .executable = object, .metric = metric });
	kp_id caller = KP_ID_UNKNOWN;

	for (kp_id id = 0; id < elf->symbols.count; id++) {
		const kp_id location =
			kp_profile_add_location(&profile, object, elf->symbols.at[id].address);

		kp_profile_add_bin(&profile, &(struct kp_bin){ metric, process, location,
							       .weight = { 1000000, 1 } });
		kp_profile_add_arc(&profile, &(struct kp_arc){ process, caller, location, 1 });
		caller = location;
	}
	require(kp_gmon_encode(&profile, nullptr, &file, &error_message) == 0);
	kp_buffer_release(&file);
	kp_profile_release(&profile);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const int fd = memfd_create("elf", 0);
	struct kp_symbol_table elf;
	char path[32];

	require(write(fd, data, size) == (ssize_t)size);
	snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
	if (kp_symbol_table_load(&elf, path, nullptr) == 0)
		write_profile(&elf, path);
	kp_symbol_table_release(&elf);
	close(fd);
	return 0;
}
