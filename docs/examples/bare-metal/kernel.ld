ENTRY(_start)

SECTIONS {
	/* RAM starts at 0x40000000, and QEMU puts the device tree there. */
	. = 0x40200000;
	.text : {
		text_start = .;
		*(.text.boot) *(.text .text.*)
		text_end = .;
	}
	.rodata : { *(.rodata .rodata.*) }
	.data : ALIGN(65536) { *(.data .data.*) }
	.bss : ALIGN(16) {
		bss_start = .;
		*(.bss .bss.* COMMON)
		. = ALIGN(16);
		bss_end = .;
	}
}
