/*
 * A signal can interrupt a trampoline, and its handler may then throw, be cancelled or take a
 * backtrace; a debugger can stop there. The far area is in no loaded object, so we interpose both
 * lookups that unwinders use, and register an in-memory ELF file with debuggers. libgcc calls
 * _dl_find_object only if it was built against glibc 2.35 or later. Otherwise it calls
 * dl_iterate_phdr, as the libunwinds do.
 */
#include <elf.h>

#include "kernelprof/patching/x86_64/trampolines.h"
#include "kernelprof/support/real_functions.h"

#define DW_EH_PE_absptr 0x00
#define DW_EH_PE_omit 0xff
#define NAMES "\0.text\0.eh_frame\0.symtab\0.strtab\0kp_trampolines"

struct __attribute__((packed, aligned(8))) eh_frame {
	struct __attribute__((packed)) {
		uint32_t length, id;
		uint8_t body[48];
	} cie;
	struct __attribute__((packed)) {
		uint32_t length, cie_distance;
		uintptr_t start, size;
	} fde;
	uint32_t end;
};

enum section {
	TEXT = 1,
	EH_FRAME,
	SYMBOLS,
	STRINGS,
	SECTION_COUNT
};

#define SECTION_EXTENT(member) \
	.sh_offset = offsetof(struct file, member), .sh_size = sizeof file.member

static struct file {
	Elf64_Ehdr header;
	Elf64_Shdr sections[SECTION_COUNT];
	Elf64_Sym symbols[2];
	struct eh_frame eh_frame;
	char names[sizeof NAMES];
} file = {
	.header = { .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
		    .e_type = ET_REL,
		    .e_machine = EM_X86_64,
		    .e_version = EV_CURRENT,
		    .e_shoff = offsetof(struct file, sections),
		    .e_ehsize = sizeof file.header,
		    .e_shentsize = sizeof file.sections[0],
		    .e_shnum = SECTION_COUNT,
		    .e_shstrndx = STRINGS },
	.sections = {
		[TEXT] = { .sh_name = 1, .sh_type = SHT_NOBITS, .sh_flags = SHF_ALLOC | SHF_EXECINSTR,
			   .sh_size = KP_TRAMPOLINE_CODE_BYTES },
		[EH_FRAME] = { .sh_name = 7, .sh_type = SHT_PROGBITS, SECTION_EXTENT(eh_frame) },
		[SYMBOLS] = { .sh_name = 17, .sh_type = SHT_SYMTAB, .sh_link = STRINGS, .sh_info = 1,
			      .sh_entsize = sizeof file.symbols[0], SECTION_EXTENT(symbols) },
		[STRINGS] = { .sh_name = 25, .sh_type = SHT_STRTAB, SECTION_EXTENT(names) },
	},
	.symbols[1] = { .st_name = 33, .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), .st_shndx = TEXT,
			.st_size = KP_TRAMPOLINE_CODE_BYTES },
	.eh_frame = {
		/* Version 1, no augmentation, factors 1 and -8, the return address in column 16. */
		.cie = { .length = sizeof file.eh_frame.cie - sizeof(uint32_t),
			 .body = { 1, 0, 1, 0x78, 16, KP_TRAMPOLINE_CFI } },
		.fde = { .length = sizeof file.eh_frame.fde - sizeof(uint32_t),
			 .cie_distance = sizeof file.eh_frame.cie + sizeof(uint32_t),
			 .size = KP_TRAMPOLINE_CODE_BYTES },
	},
	.names = NAMES,
};

/* It has no search table. */
static struct __attribute__((packed)) {
	uint8_t version, pointer_encoding, count_encoding, table_encoding;
	const void *eh_frame;
} eh_frame_hdr = { 1, DW_EH_PE_absptr, DW_EH_PE_omit, DW_EH_PE_omit, &file.eh_frame };

/* For dl_iterate_phdr, with a load bias of 0. libgcc caches pointers to them. */
static Elf64_Phdr area_segments[2];

static _Atomic uintptr_t far_area;

/* The JIT interface of gdb and lldb. The names are not exported, so they displace no real JIT's. */
static struct jit_entry {
	struct jit_entry *next, *previous;
	const void *file;
	uint64_t size;
} jit_entry = { .file = &file, .size = sizeof file };

volatile struct {
	uint32_t version;
	uint32_t action_flag;
	struct jit_entry *relevant_entry, *first;
} __jit_debug_descriptor = { .version = 1 };

void __jit_debug_register_code(void);

[[gnu::noinline]] void __jit_debug_register_code(void)
{
	atomic_signal_fence(memory_order_seq_cst);
	(void)__jit_debug_descriptor.version;
}

void kp_register_far_area(uintptr_t start)
{
	file.sections[TEXT].sh_addr = start;
	file.eh_frame.fde.start = start;
	area_segments[0] = (Elf64_Phdr){ .p_type = PT_LOAD,
					 .p_flags = PF_R | PF_X,
					 .p_vaddr = start,
					 .p_memsz = KP_TRAMPOLINE_CODE_BYTES,
					 .p_align = KP_MIN_PAGE_SIZE };
	area_segments[1] = (Elf64_Phdr){ .p_type = PT_GNU_EH_FRAME,
					 .p_flags = PF_R,
					 .p_vaddr = (uintptr_t)&eh_frame_hdr,
					 .p_memsz = sizeof eh_frame_hdr };
	atomic_store(&far_area, start);
	__jit_debug_descriptor.relevant_entry = &jit_entry;
	__jit_debug_descriptor.first = &jit_entry;
	__jit_debug_descriptor.action_flag = 1;
	__jit_debug_register_code();
}

KP_EXPORT int _dl_find_object(void *address, struct dl_find_object *found)
{
	const uintptr_t start = atomic_load(&far_area);

	if (!start || (uintptr_t)address - start >= KP_TRAMPOLINE_CODE_BYTES)
		return kp_get_real_functions()->find_object(address, found);
	/* Callers that need a link map get the runtime's. */
	const int result = kp_get_real_functions()->find_object(&file, found);
	found->dlfo_map_start = (void *)start;
	found->dlfo_map_end = (void *)(start + KP_TRAMPOLINE_CODE_BYTES);
	found->dlfo_eh_frame = &eh_frame_hdr;
	return result;
}

/* The linker defines it. Its address is the runtime's load bias. */
extern const Elf64_Ehdr __ehdr_start __attribute__((visibility("hidden")));

struct object_visitor {
	int (*callback)(struct dl_phdr_info *, size_t, void *);
	void *argument;
};

/* Reports the far area after the runtime, under the loader lock, as libgcc's cache requires. */
static int visit_object(struct dl_phdr_info *loaded, size_t size, void *argument)
{
	const struct object_visitor *visitor = argument;
	struct dl_phdr_info object = *loaded;

	size = KP_MIN(size, sizeof object);
	/* A caller that caches the list rebuilds it when this count changes. */
	object.dlpi_adds++;
	const int result = visitor->callback(&object, size, visitor->argument);
	if (result != 0 || loaded->dlpi_addr != (uintptr_t)&__ehdr_start)
		return result;
	object = (struct dl_phdr_info){ .dlpi_name = loaded->dlpi_name,
					.dlpi_phdr = area_segments,
					.dlpi_phnum = KP_COUNT_OF(area_segments),
					.dlpi_adds = loaded->dlpi_adds + 1,
					.dlpi_subs = loaded->dlpi_subs };
	return visitor->callback(&object, size, visitor->argument);
}

KP_EXPORT int dl_iterate_phdr(int (*callback)(struct dl_phdr_info *, size_t, void *),
			      void *argument)
{
	if (!atomic_load(&far_area))
		return kp_get_real_functions()->dl_iterate_phdr(callback, argument);
	return kp_get_real_functions()->dl_iterate_phdr(
		visit_object, &(struct object_visitor){ callback, argument });
}
