/* The input is a gmon.out, read for a 32-bit and for a 64-bit executable. */
#include "gmon/format/gmon_out.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct kp_elf_symbol symbols[] = {
		{ 0x401000, 0x401011, "_init", 0, true, true, false, false },
		{ 0x401011, 0x401030, "odd", 0, true, true, false, false },
	};
	struct kp_symbol_table elf = {
		.identity = { .text_start = 0x401000, .text_end = 0x402000, .build_id = { 1 } },
		.symbols = { .at = symbols, .count = KP_COUNT_OF(symbols) }
	};

	for (elf.pointer_size = 4; elf.pointer_size <= 8; elf.pointer_size += 4) {
		struct kp_profile profile;
		const char *error_message;

		kp_profile_init(&profile);
		if (kp_gmon_decode(&profile, &elf, "/app", data, size, &error_message) == 0)
			check_profile_operations(&profile);
		kp_profile_release(&profile);
	}
	return 0;
}
