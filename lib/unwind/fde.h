/* Finds and parses the entry of .eh_frame that describes an address. */
#ifndef KP_UNWIND_FDE_H
#define KP_UNWIND_FDE_H

#include "lib/unwind/cursor.h"

/* An FDE together with its CIE. */
struct kp_fde {
	uint64_t start; /* of the code */
	uint64_t size;
	struct kp_cursor cie_program;
	struct kp_cursor program;
	uint64_t code_factor;
	int64_t data_factor;
	uint64_t return_column;
	uint8_t pointer_encoding;
	bool has_augmentation_data;
	bool is_signal_frame;
};

bool kp_unwind_find_fde(const struct kp_unwind_table *table, uint64_t pc, struct kp_fde *entry);

#endif
