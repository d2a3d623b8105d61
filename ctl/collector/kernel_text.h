/* The address ranges of the running kernel's code. */
#pragma once

#include "ctl/base/error.h"
#include "kernelprof/core/recorder.h"

/* Section boundary symbols from kallsyms. */
enum kp_kernel_marker : uint8_t {
	KP_MARKER_TEXT_START,
	KP_MARKER_TEXT_END,
	KP_MARKER_INIT_END,
	KP_MARKER_IRQ_START,
	KP_MARKER_IRQ_END,
	KP_MARKER_SOFTIRQ_START,
	KP_MARKER_SOFTIRQ_END,
	KP_MARKER_COUNT,
};

struct kp_kernel_module;

struct kp_kernel_text {
	uint64_t markers[KP_MARKER_COUNT]; /* 0 for one that this kernel lacks */
	uint64_t kaslr_offset;
	kp_ref object;
	struct kp_kernel_module *modules;
	size_t module_count;
	uint64_t modules_read_ns;
};

[[nodiscard]] bool kp_kernel_text_load(struct kp_kernel_text *text, struct kp_error *error);
void kp_kernel_text_release(struct kp_kernel_text *text);

/* Adds the vmlinux object. Must precede kp_kernel_text_resolve. */
kp_ref kp_kernel_text_add_object(struct kp_kernel_text *text, struct kp_recorder *recorder);
kp_location kp_kernel_text_resolve(struct kp_kernel_text *text, struct kp_recorder *recorder,
				   uint64_t address);

/* Whether `address` is in the IRQ or softirq entry text. */
bool kp_kernel_text_is_interrupt(const struct kp_kernel_text *text, uint64_t address);
