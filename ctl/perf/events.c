#include "ctl/perf/events.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <perfmon/pfmlib.h>

#include "ctl/base/memory.h"
#include "ctl/perf/diagnostics.h"
#include "kernelprof/seccomp/probe.h"
#include "lib/base/string_builder.h"
#include "lib/config/settings.h"

/* pfm_perf_encode_arg_t, redeclared because its header conflicts with linux/perf_event.h. */
struct pfm_encoding {
	struct perf_event_attr *attributes;
	char **full_name;
	size_t size;
	int index, cpu, flags, padding;
};

/* Returns false if there is a filter and it cannot be probed. */
static bool probe_filters_once(void)
{
	static bool has_probed, has_result;

	if (!has_probed)
		has_result = prctl(PR_GET_SECCOMP) <= 0 || kp_probe_seccomp_filters() == 0;
	has_probed = true;
	return has_result;
}

bool kp_perf_is_safe(void)
{
	return probe_filters_once() && !kp_is_fatal_call(SYS_perf_event_open, (const long[6]){ 0 });
}

bool kp_runtime_calls_are_safe(void)
{
	return probe_filters_once() && !kp_has_fatal_calls();
}

int kp_perf_event_open(struct perf_event_attr attributes, pid_t tid, int cpu, int output_fd)
{
	const unsigned long flags =
		output_fd >= 0 ? PERF_FLAG_FD_OUTPUT | PERF_FLAG_FD_NO_GROUP : 0;

	if (!kp_perf_is_safe())
		return -EPERM;
	attributes.size = sizeof attributes;

	const long fd = syscall(SYS_perf_event_open, &attributes, tid, cpu, output_fd,
				flags | PERF_FLAG_FD_CLOEXEC);

	return fd < 0 ? -errno : (int)fd;
}

bool kp_event_is_missing(int error_number)
{
	return error_number == -ENOENT || error_number == -ENODEV || error_number == -EOPNOTSUPP ||
	       error_number == -EINVAL;
}

/* Returns 0 or a negative errno. */
static int probe_event(const struct kp_event *event)
{
	struct perf_event_attr attributes = {
		.type = event->perf_type,
		.config = event->perf_config[0],
		.config1 = event->perf_config[1],
		.config2 = event->perf_config[2],
		.sample_period = KP_MAX_PERIOD,
		.disabled = 1,
		.exclude_kernel = 1,
		.exclude_hv = 1,
	};
	const int fd = kp_perf_event_open(attributes, 0, -1, -1);

	return fd < 0 ? fd : close(fd);
}

static const char *list_available_events(void)
{
	static char line[1024];
	struct kp_string_builder text = kp_string_builder_init(line, sizeof(line));

	kp_string_append(&text, "cpu, timer, wall");
	for (const struct kp_named_event *named = kp_named_events; named->name; named++) {
		if (probe_event(&(struct kp_event){ .perf_type = named->perf_type,
						    .perf_config = { named->perf_config } }) == 0) {
			kp_string_append(&text, ", ");
			kp_string_append(&text, named->name);
		}
	}
	return line;
}

bool kp_check_event(const struct kp_event *event, struct kp_error *error)
{
	const int error_number = event->kind == KP_EVENT_PERF ? probe_event(event) : 0;

	if (!error_number)
		return true;
	if (kp_event_is_missing(error_number))
		return kp_error_set(error, "this machine cannot sample %s; it has %s", event->name,
				    list_available_events());
	kp_explain_perf_error(-error_number, getpid(), event, error);
	return kp_error_set(error, "cannot sample %s: %s", event->name, error->message);
}

/* libpfm is initialized lazily, because that takes longer than most commands. */
static bool encode_with_libpfm(const char *name, struct perf_event_attr *attributes)
{
	struct pfm_encoding encoding = { .attributes = attributes, .size = sizeof(encoding) };

	return pfm_initialize() == PFM_SUCCESS &&
	       pfm_get_os_event_encoding(name, PFM_PLM3, PFM_OS_PERF_EVENT, &encoding) ==
		       PFM_SUCCESS;
}

/* The runtime samples only user mode, because a signal raised in kernel mode would cause EINTR. */
static bool is_kernel_only(const struct perf_event_attr *attributes)
{
	return attributes->type == PERF_TYPE_TRACEPOINT ||
	       (attributes->type == PERF_TYPE_SOFTWARE &&
		(attributes->config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
		 attributes->config == PERF_COUNT_SW_CPU_MIGRATIONS));
}

const char *kp_encode_event(const char *name, struct kp_error *error)
{
	struct perf_event_attr attributes = { .size = sizeof(attributes) };
	struct kp_event event = {};

	if (kp_parse_event(name, &event))
		return name;
	if (!*name || !encode_with_libpfm(name, &attributes))
		kp_error_set_usage(error, "no event is called '%s'; this machine has %s", name,
				   list_available_events());
	else if (is_kernel_only(&attributes))
		kp_error_set(
			error,
			"%s occurs only in kernel mode, where it cannot be sampled; --event wall shows where threads wait",
			name);
	else
		return kp_xasprintf("%s@%u,0x%llx,0x%llx,0x%llx", name, attributes.type,
				    attributes.config, attributes.config1, attributes.config2);
	return nullptr;
}

bool kp_can_sample_kernel_mode(void)
{
	const struct perf_event_attr clock = { .type = PERF_TYPE_SOFTWARE,
					       .config = PERF_COUNT_SW_TASK_CLOCK,
					       .disabled = true };
	const int fd = kp_perf_event_open(clock, 0, -1, -1);

	return fd >= 0 && close(fd) == 0;
}
