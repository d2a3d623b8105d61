/*
 * Paths and metadata of installed files. A `name` is a service's canonical name, or KP_KERNEL. The
 * caller frees returned paths. I/O errors are recorded in the sysroot.
 */
#pragma once

#include "ctl/autostart/unit.h"
#include "ctl/autostart/unit_name.h"

#define KP_KERNEL "kernel"
#define KP_KERNEL_UNIT "kernelprof-kernel.service"
#define KP_KERNEL_SAVER "kernelprof-kernel-saver.service"
#define KP_KERNEL_LINK_DIRECTORY KP_UNIT_DIRECTORY "/sysinit.target.wants"

/* systemd ignores keys that start with X-. */
#define KP_CREATED_DIRECTORIES_KEY "X-KernelprofCreatedFolders"
#define KP_OUTPUT_KEY "X-KernelprofOutput"

/* The drop-in, or the kernel's unit. It holds the two keys above. */
char *kp_get_main_file_path(const char *name);
char *kp_get_keeper_unit_path(const char *name);
char *kp_get_runtime_copy_path(const char *name);

/*
 * The number of directories for kp_uninstall to remove: those created earlier, plus those missing.
 */
unsigned kp_count_created_directories(struct kp_sysroot *sysroot, const char *name);

bool kp_is_installed(struct kp_sysroot *sysroot, const char *name);
void kp_uninstall(struct kp_sysroot *sysroot, const char *name);

struct kp_installation {
	const char *name;
	const char *output;
	const char *settings; /* separated by spaces */
};

void kp_enumerate_installations(struct kp_sysroot *sysroot,
				void (*visit)(void *context, const struct kp_installation *),
				void *context);
