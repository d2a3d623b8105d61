#include "ctl/target/resolve.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ctl/base/log.h"
#include "ctl/base/memory.h"
#include "ctl/proc/process.h"
#include "ctl/target/enumerate.h"
#include "ctl/target/source.h"
#include "lib/base/parse.h"
#include "lib/base/string_builder.h"

static constexpr size_t MAX_LISTED_CANDIDATES = 12;

/* How well a target matches a query. Only those of the highest rank are candidates. */
enum match_rank : uint8_t {
	MATCH_NONE,
	MATCH_FOREIGN,    /* another user's: selected only to report that */
	MATCH_UNPROFILED, /* running, with no segment */
	MATCH_EXITED,
	MATCH_STOPPED, /* running, but its segments' writers have exited */
	MATCH_PROFILED,
	MATCH_OWNED, /* for root's default target: profiled, and owned by root */
};

struct target_query {
	const char *name; /* or nullptr */
	pid_t pid;        /* or 0 */
	enum kp_target_requirement need;
};

static bool is_foreign(const struct kp_target *target)
{
	if (target->segment_count)
		return false;
	return target->open_error == -EACCES ||
	       (target->is_running && geteuid() && target->owner != geteuid());
}

static bool has_name(const struct kp_target *target, const char *name)
{
	struct kp_process_info process;

	for (size_t i = 0; i < target->segment_count; i++)
		if (!strncmp(target->segments[i].reader.segment->process.name, name,
			     KP_NAME_BYTES - 1) &&
		    (&target->segments[i] == kp_target_get_newest_segment(target) ||
		     !kp_target_get_writer(target)))
			return true;
	return target->is_running && kp_read_process_info(target->pid, &process) &&
	       strncmp(process.name, name, sizeof(process.name) - 1) == 0;
}

static enum match_rank rank_target(const struct kp_target *target, const struct target_query *query)
{
	const bool is_named = query->name || query->pid;

	if (target->is_kernel || (query->name && !has_name(target, query->name)) ||
	    (!is_named && !target->segment_count))
		return MATCH_NONE;
	if (is_foreign(target))
		return MATCH_FOREIGN;
	if (kp_target_get_writer(target))
		return !is_named && target->owner == geteuid() ? MATCH_OWNED : MATCH_PROFILED;
	if (target->is_running)
		return target->segment_count ? MATCH_STOPPED : MATCH_UNPROFILED;
	/* If a running process is required, an exited one is selected only to report that. */
	if (query->need != KP_NEED_DATA)
		return is_named ? MATCH_FOREIGN : MATCH_NONE;
	return MATCH_EXITED;
}

static enum match_rank find_best_rank(const struct kp_target_list *targets,
				      const struct target_query *query)
{
	enum match_rank best = MATCH_NONE;

	for (size_t i = 0; i < targets->count; i++) {
		const enum match_rank rank = rank_target(targets->at[i], query);

		best = KP_MAX(best, rank);
	}
	return best;
}

static bool set_ambiguity_error(const struct kp_target_list *candidates, struct kp_error *error)
{
	char line[2048];
	struct kp_string_builder text = kp_string_builder_init(line, sizeof(line));

	for (size_t i = 0; i < KP_MIN(candidates->count, MAX_LISTED_CANDIDATES); i++) {
		kp_string_append(&text, i ? ", " : "");
		kp_string_append(&text, kp_format_target(candidates->at[i]).text);
	}
	return kp_error_set_usage(
		error, "%zu processes match: %s%s; name one by its PID", candidates->count, line,
		candidates->count > MAX_LISTED_CANDIDATES ? " and more (see `kgmonctl list`)" : "");
}

/* Closes `targets`, except for the best match. `*selected` is nullptr if none has `min_rank`. */
static bool select_target(struct kp_target_list *targets, const struct target_query *query,
			  enum match_rank min_rank, struct kp_target **selected,
			  struct kp_error *error)
{
	const enum match_rank best = find_best_rank(targets, query);
	struct kp_target_list candidates = { 0 };

	for (size_t i = 0; best >= min_rank && i < targets->count; i++) {
		if (rank_target(targets->at[i], query) == best) {
			*KP_APPEND(candidates.at, candidates.count) = targets->at[i];
			targets->at[i] = nullptr;
		}
	}
	kp_target_list_close(targets);

	/* A reused PID selects its last process. For an error message, any candidate suffices. */
	const bool is_ambiguous = candidates.count > 1 && !query->pid && best != MATCH_FOREIGN &&
				  (best != MATCH_UNPROFILED || query->need == KP_NEED_PROCESS);

	if (is_ambiguous)
		set_ambiguity_error(&candidates, error);
	*selected = candidates.count && !is_ambiguous ? candidates.at[--candidates.count] : nullptr;
	kp_target_list_close(&candidates);
	return !is_ambiguous;
}

static bool search_targets(const struct target_query *query, bool is_exhaustive,
			   struct kp_target **target, struct kp_error *error)
{
	struct kp_target_list targets = { 0 };

	/* The fast path: a running process whose segments are in the search directories. */
	kp_enumerate_live_segments(&targets);
	if (!select_target(&targets, query, MATCH_STOPPED, target, error))
		return false;
	if (*target || !is_exhaustive)
		return true;
	kp_enumerate_segments(&targets, 0);
	if (!kp_is_enumeration_confined() ||
	    (query->name && find_best_rank(&targets, query) < MATCH_EXITED))
		kp_enumerate_processes(&targets, query->name);
	return select_target(&targets, query, query->name ? MATCH_FOREIGN : MATCH_EXITED, target,
			     error);
}

bool kp_find_default_target(enum kp_target_requirement need, bool is_exhaustive,
			    struct kp_target **target, struct kp_error *error)
{
	return search_targets(&(struct target_query){ .need = need }, is_exhaustive, target, error);
}

/* `text` is nullptr for the default target. */
static struct kp_target *find_by_name(const char *text, enum kp_target_requirement need,
				      struct kp_error *error)
{
	const struct target_query query = { .name = text ? basename(text) : nullptr, .need = need };
	struct kp_target *target;

	if (!search_targets(&query, true, &target, error) || target)
		return target;

	char *path = text ? kp_find_saved_file(text) : nullptr;

	if (!text)
		kp_error_set(
			error,
			"no profiled process is running; start one with `kgmonctl run -- COMMAND`, or attach with `kgmonctl on PID`");
	else if (path && access(text, F_OK) == 0)
		kp_error_set_usage(
			error,
			"%s is a file, and this command needs a process; `kgmonctl stats` and `kgmonctl report` read files",
			text);
	else
		kp_error_set(
			error,
			"no such process: none is called '%s'; `kgmonctl list` shows the profiled ones",
			query.name);
	free(path);
	return nullptr;
}

static struct kp_target *find_by_pid(const char *text, enum kp_target_requirement need,
				     struct kp_error *error)
{
	const unsigned long long number = strtoull(text, nullptr, 10);
	const struct target_query query = { .pid = number <= INT32_MAX ? (pid_t)number : 0,
					    .need = need };
	struct kp_target *running = query.pid ? kp_open_running_target(query.pid) : nullptr,
			 *target;
	struct kp_target_list targets = { 0 };

	if (running && (running->segment_count || running->open_error || need != KP_NEED_DATA))
		return running;
	if (query.pid)
		kp_enumerate_segments(&targets, query.pid);
	/* A query by PID is never ambiguous. */
	select_target(&targets, &query, running ? MATCH_EXITED : MATCH_FOREIGN, &target, error);
	if (target && running) {
		kp_warn("%s is not profiled; using an earlier process that had its PID",
			kp_format_target(running).text);
		kp_target_close(running);
	}
	if (!target && !running)
		kp_error_set(error, "no such process: %s; `kgmonctl list` shows the profiled ones",
			     text);
	return target ?: running;
}

static struct kp_target *find_target(const char *text, enum kp_target_requirement need,
				     struct kp_error *error)
{
	if (text && kp_matches_keyword(text, "kernel"))
		return kp_open_kernel_target();
	if (text && *text && !text[strspn(text, "0123456789")])
		return find_by_pid(text, need, error);
	return find_by_name(text, need, error);
}

static bool check_access(const struct kp_target *target, enum kp_target_requirement need,
			 struct kp_error *error)
{
	/* The collector decides whether an unprivileged user may sample the kernel. */
	if (is_foreign(target) &&
	    !(target->is_kernel && need == KP_NEED_PROCESS && !target->open_error))
		return kp_error_set(
			error,
			"%s is not yours, or root's collector holds its profile; only its owner and root can profile it, so try sudo",
			kp_format_target(target).text);
	if (target->open_error == -ENOLINK && !target->segment_count)
		return kp_error_set(
			error,
			"cannot use the profile of %s: %s; try sudo. A clean exit still writes it, and a KERNELPROF_DIR outside /dev/shm survives a logout",
			kp_format_target(target).text, target->open_error_text);
	if (target->open_error && !target->segment_count)
		return kp_error_set(
			error,
			"cannot use the profile of %s: %s; restart it with this version's runtime, and `kgmonctl clean` removes the file",
			kp_format_target(target).text, target->open_error_text);
	if (target->open_error)
		kp_warn("a part of the profile of %s is omitted: %s", kp_format_target(target).text,
			target->open_error_text);
	return true;
}

static bool check_requirement(const struct kp_target *target, enum kp_target_requirement need,
			      struct kp_error *error)
{
	const struct kp_target_label title = kp_format_target(target),
				     operand = kp_format_target_operand(target);

	if (need != KP_NEED_DATA && !target->is_running)
		return kp_error_set(error, "%s has exited; `kgmonctl dump %s` saves its profile",
				    title.text, operand.text);
	if ((need != KP_NEED_PROCESS && !target->segment_count) ||
	    (need == KP_NEED_WRITER && !kp_target_get_writer(target)))
		return kp_error_set(error,
				    "%s is not profiled; `kgmonctl on %s` starts sampling it",
				    title.text, operand.text);
	return true;
}

struct kp_target *kp_target_open(const char *text, enum kp_target_requirement need,
				 struct kp_error *error)
{
	struct kp_target *target = find_target(text, need, error);

	if (target && check_access(target, need, error) && check_requirement(target, need, error))
		return target;
	kp_target_close(target);
	return nullptr;
}
