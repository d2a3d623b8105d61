/* Assembly macros. Hints are written as numbers, which every assembler accepts. */
#pragma once

#ifdef __ASSEMBLER__
/* clang-format off */

#define BTI_C hint #34
#define XPACLRI hint #7

.macro FUNCTION name
	.globl	\name
	.hidden	\name
	.type	\name, %function
\name:
	.cfi_startproc
	BTI_C
.endm

.macro END name
	.cfi_endproc
	.size	\name, . - \name
.endm

/* Without these notes a program would get an executable stack, and lose its BTI. */
.macro NOTES
	.section .note.GNU-stack, "", %progbits
	.section .note.gnu.property, "a"
	.p2align 3
	.word	4, 16, 5	/* NT_GNU_PROPERTY_TYPE_0 */
	.asciz	"GNU"
	.word	0xc0000000, 4	/* GNU_PROPERTY_AARCH64_FEATURE_1_AND */
	.word	3, 0		/* BTI and PAC */
.endm

/* clang-format on */
#endif
