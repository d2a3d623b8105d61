/* Links the runtime into one object, and marks its text so that samples in it count as overhead. */
SECTIONS
{
	.text : {
		HIDDEN(kp_text_start = .);
		*(.text .text.*)
		HIDDEN(kp_text_end = .);
	}
	/* The small variables come last and share a page, so start-up and forks fault in fewer. */
	.bss : { *(SORT_BY_ALIGNMENT(.bss*)) }
}
