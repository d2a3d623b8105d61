/* The combinations of user, injection mode and perf access that select different samplers. */
#pragma once

#include "tests/support/test.h"

enum sampler_kind {
	SAMPLER_WITH_KERNEL, /* kernel time belongs to the function that entered the kernel */
	SAMPLER_USER_MODE,   /* a perf clock; kernel time may be in [system] */
	SAMPLER_TICK,        /* a CPU-time timer, which expires only on the kernel's tick */
};

struct setup {
	const char *name;
	enum sampler_kind sampler;
	enum injection_mode injection_mode;
	bool is_unprivileged;
	const char *variable; /* NAME=VALUE, or nullptr */
	void (*prepare)(void);
};

/* `run` as root, `run` as an ordinary user, and preloaded. */
extern const struct setup perf_setups[3];

/* Selects the user of later commands, or skips the test. Call it before build_program(). */
void enter_setup(const struct setup *setup);

/* Returns the command that profiles `argv`. `variable` is another NAME=VALUE, or nullptr. */
struct command make_setup_command(const struct setup *setup, const char *const *argv,
				  const char *variable);
