#include "ctl/autostart/keeper.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/random.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ctl/autostart/archive.h"
#include "ctl/autostart/environment.h"
#include "ctl/base/memory.h"
#include "ctl/run/aggregator.h"
#include "ctl/target/resolve.h"
#include "ctl/target/source.h"

static constexpr int BUSY_INTERVAL_MS = KP_AGGREGATOR_INTERVAL_NS / 1000000;
static constexpr int IDLE_INTERVAL_MS = 2000;
static constexpr int GRACE_PERIOD_MS = 1000;

struct keeper {
	struct kp_sysroot *sysroot;
	const char *name;
	const struct kp_autostart *autostart;
	struct kp_aggregator *aggregator;
	int signal_fd;           /* readable at SIGTERM */
	int inotify_fd;          /* readable when a file is created in the segment directory */
	uint64_t profile_number; /* see kp_archive_profile */
};

/* Frees `profile`. */
static bool archive_profile(struct keeper *keeper, struct kp_profile *profile,
			    struct kp_error *error)
{
	char *directory = kp_xasprintf("%s/%s", keeper->autostart->output, keeper->name);

	umask(077);

	const bool is_saved = !profile->processes.count ||
			      kp_archive_profile(profile, directory, keeper->autostart->keep,
						 &keeper->profile_number, error);

	free(directory);
	kp_profile_free(profile);
	return is_saved;
}

bool kp_save_kernel_profile(const struct kp_autostart *autostart, struct kp_error *error)
{
	struct keeper keeper = { .name = KP_KERNEL, .autostart = autostart };
	struct kp_target *target = kp_target_open(KP_KERNEL, KP_NEED_DATA, error);
	struct kp_profile *profile = target ? kp_target_snapshot(target, 0, error) : nullptr;

	kp_target_close(target);
	return profile && archive_profile(&keeper, profile, error);
}

static bool open_event_descriptors(struct keeper *keeper, const char *directory,
				   struct kp_error *error)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigprocmask(SIG_BLOCK, &signals, nullptr);
	keeper->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);
	keeper->inotify_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	if (keeper->signal_fd < 0 || keeper->inotify_fd < 0 ||
	    inotify_add_watch(keeper->inotify_fd, directory, IN_CREATE | IN_MOVED_TO) < 0)
		return kp_error_set(error, "cannot watch %s: %m", directory);
	return true;
}

static bool drain_events(int inotify_fd)
{
	char events[4096];
	bool had_events = false;

	while (read(inotify_fd, events, sizeof events) > 0)
		had_events = true;
	return had_events;
}

static bool is_enabled(const struct keeper *keeper)
{
	char *template = kp_replace_unit_instance(keeper->name, "");
	const bool is_installed = kp_is_installed(keeper->sysroot, keeper->name) ||
				  kp_is_installed(keeper->sysroot, template);

	free(template);
	return is_installed;
}

/*
 * RemoveIPC= unlinks the segments as soon as the service's last process exits. So while none is
 * known to be running, a new file is polled immediately, and again until it is initialized. Once
 * autostart is disabled no SIGTERM will arrive, so the loop ends when the last process exits.
 */
static void poll_until_stopped(const struct keeper *keeper, bool is_service_stopped)
{
	struct pollfd fds[] = { { keeper->signal_fd, POLLIN, 0 },
				{ keeper->inotify_fd, POLLIN, 0 } };

	for (int timeout_ms = IDLE_INTERVAL_MS; !fds[0].revents;) {
		const bool has_new_files = drain_events(keeper->inotify_fd);
		const size_t running_count = kp_aggregator_poll(keeper->aggregator);

		if (!running_count && (is_service_stopped || !is_enabled(keeper)))
			return;
		if (has_new_files)
			timeout_ms = running_count ? BUSY_INTERVAL_MS : 1;
		else
			timeout_ms = KP_MIN(2 * timeout_ms, IDLE_INTERVAL_MS);
		poll(fds, has_new_files ? 1 : 2, timeout_ms);
	}
}

/*
 * A service that systemd never stops gets SIGTERM together with the keeper, at the end of shutdown.
 * Returns the number of processes that are still running.
 */
static size_t wait_grace_period(struct kp_aggregator *aggregator)
{
	size_t running_count;

	for (int elapsed_ms = 0;
	     (running_count = kp_aggregator_poll(aggregator)) && elapsed_ms < GRACE_PERIOD_MS;
	     elapsed_ms += BUSY_INTERVAL_MS)
		poll(nullptr, 0, BUSY_INTERVAL_MS);
	return running_count;
}

/* Without PIDFile=, systemd could not distinguish this keeper from that of an earlier run. */
static bool daemonize(struct kp_sysroot *sysroot, const char *pid_file, struct kp_error *error)
{
	const pid_t pid = fork();
	char text[16];

	if (pid < 0)
		return kp_error_set(error, "cannot fork the keeper: %m");
	if (pid == 0) {
		setsid();
		return true;
	}
	if (pid_file)
		kp_sysroot_write_file(sysroot, pid_file, text,
				      (size_t)snprintf(text, sizeof text, "%d\n", pid));
	if (!kp_sysroot_check(sysroot, error))
		return false;
	_exit(KP_EXIT_DONE);
}

/*
 * The keeper's unit must stop now, or it would delay a restart, so a child does the waiting.
 * The child inherits no pending SIGTERM, and gets its own at the end of shutdown.
 */
static void wait_in_background(const struct keeper *keeper)
{
	const pid_t pid = fork();

	if (pid > 0)
		_exit(KP_EXIT_DONE);
	if (pid < 0)
		return;
	poll_until_stopped(keeper, true);
	wait_grace_period(keeper->aggregator);
}

static bool aggregate_and_save(struct keeper *keeper, struct kp_error *error)
{
	poll_until_stopped(keeper, false);

	const size_t running_count = wait_grace_period(keeper->aggregator);

	kp_remove_service_environment(keeper->sysroot, keeper->name);
	/* A unit without PIDFile= also lacks KillMode=process, so systemd would kill the child. */
	if (running_count && keeper->autostart->pid_file &&
	    archive_profile(keeper, kp_aggregator_snapshot(keeper->aggregator), error))
		wait_in_background(keeper);
	kp_aggregator_finish(keeper->aggregator);
	return archive_profile(keeper, kp_aggregator_snapshot(keeper->aggregator), error);
}

bool kp_run_service_keeper(struct kp_sysroot *sysroot, const char *name,
			   const struct kp_autostart *autostart, struct kp_error *error)
{
	struct keeper keeper = { .sysroot = sysroot, .name = name, .autostart = autostart };
	const char *directory = kp_get_primary_segment_directory();
	uint32_t run;

	/* GRND_INSECURE does not block early in boot, and the run ID is not secret. */
	if (getrandom(&run, sizeof run, GRND_INSECURE) != sizeof run)
		return kp_error_set(error, "cannot get a random number: %m");
	run |= 1U << 31;
	kp_remove_service_environment(sysroot, name);
	if (!kp_sysroot_check(sysroot, error) || !open_event_descriptors(&keeper, directory, error))
		return false;
	keeper.aggregator = kp_aggregator_create(directory, run, error);
	if (!keeper.aggregator)
		return false;

	const bool is_saved =
		kp_write_service_environment(sysroot, name, autostart->runtime, run,
					     kp_aggregator_get_key(keeper.aggregator), error) &&
		daemonize(sysroot, autostart->pid_file, error) &&
		aggregate_and_save(&keeper, error);

	kp_aggregator_destroy(keeper.aggregator, is_saved);
	return is_saved;
}
