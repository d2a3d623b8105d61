/*
 * An open ELF file. Sections and symbols are read directly, because opening a file with libbfd
 * takes longer than a whole small report. libbfd is used only for PLT stubs and DWARF.
 */
#pragma once

#include "ctl/symbols/libbfd.h"
#include "lib/elf/reader.h"

struct kp_binary {
	struct kp_elf_reader elf;
	char *path;
	bool is_bfd_attempted;
	bfd *bfd_file;
};

/* Takes ownership of `fd`. Both return nullptr unless it is an ELF file. */
struct kp_binary *kp_binary_open(const char *path, int fd);
struct kp_binary *kp_binary_open_vdso(void);

/* `binary` may be nullptr. */
void kp_binary_close(struct kp_binary *binary);

/* Valid for the lifetime of `binary`. nullptr for the vDSO, and if libbfd cannot read it. */
bfd *kp_binary_get_bfd(struct kp_binary *binary);
