/*
 * The calls are replayed on a model of the thread's stack. A call's parent is the innermost open
 * call that lies higher on the stack and is of the function that made the call. The stack pointer
 * alone would take a sibling with arguments on the stack for a child; the caller alone cannot
 * distinguish recursion levels. A tail call has its predecessor's caller and stack pointer, and so
 * replaces it, as it does on the real stack.
 *
 * A wrapped ring starts at an unknown depth. Each time the thread returns past all recorded calls,
 * a new run of calls begins, an unknown number of levels further up. That number is found
 * afterwards, from a later call made from the same frame.
 */
#include "gmon/trace/depth.h"

/* How many open calls may have returned unnoticed between a call and its parent. */
#define SEARCH_LIMIT 64
/* Stack pointers of one frame's calls differ by the arguments that they pass on the stack. */
#define STACK_ARGUMENT_BYTES 128
#define NONE SIZE_MAX

struct frame {
	size_t call;
	size_t handler; /* the position of the innermost signal handler's frame, or NONE */
};

/* The depth of the calls that were made from one frame. */
struct anchor {
	uint64_t stack_pointer;
	uint64_t caller;
	int64_t depth;
};

struct replay {
	const struct kp_trace_call *calls;
	struct kp_trace_nesting *nestings;
	size_t count;
	struct frame *stack;
	size_t height;
	struct anchor *anchors; /* a hash table of 2 * count slots */
	bool *starts_run;
};

size_t kp_trace_nest_scratch_bytes(size_t count)
{
	return count * (sizeof(struct frame) + 2 * sizeof(struct anchor) + sizeof(bool));
}

static uint64_t get_stack_pointer(const struct replay *replay, size_t position)
{
	return replay->calls[replay->stack[position].call].stack_pointer;
}

static uint64_t get_distance(uint64_t a, uint64_t b)
{
	return KP_MAX(a, b) - KP_MIN(a, b);
}

/*
 * On aarch64 a handler returns into the vDSO. On x86-64 its arguments are the signal and two
 * pointers into the kernel's frame, which lies just above its return address.
 */
static bool is_signal(const struct replay *replay, size_t index)
{
	enum {
		LAST_SIGNAL = 64,
		CONTEXT_BYTES = 304,
		ENTRY_BYTES = 32
	};
	const struct kp_trace_call *call = &replay->calls[index];

	return replay->nestings[index].caller.is_in_vdso ||
	       (call->arguments[0] - 1 < LAST_SIGNAL &&
		call->arguments[1] - call->arguments[2] == CONTEXT_BYTES &&
		call->arguments[2] - call->stack_pointer <= ENTRY_BYTES);
}

static bool is_parent(const struct kp_trace_nesting *open, const struct kp_trace_nesting *call)
{
	return call->caller.id != 0 && open->callee.id == call->caller.id;
}

/* A library calls back from frames of many depths, as qsort does. */
static bool is_repeated_callback(const struct kp_trace_nesting *open,
				 const struct kp_trace_nesting *call)
{
	return call->caller.object != call->callee.object &&
	       open->caller.object == call->caller.object && open->caller.id == call->caller.id &&
	       open->callee.id == call->callee.id;
}

static bool is_sibling(const struct kp_trace_nesting *open, const struct kp_trace_nesting *call)
{
	return call->caller.id != 0 && open->caller.id == call->caller.id;
}

/* Returns how many frames are still open, or NONE if the functions do not determine that. */
static size_t find_height_by_function(const struct replay *replay, size_t index)
{
	const struct kp_trace_nesting *call = &replay->nestings[index];
	const uint64_t pointer = replay->calls[index].stack_pointer;
	size_t position = replay->height;

	while (position > 0 && get_stack_pointer(replay, position - 1) <= pointer &&
	       replay->stack[position - 1].handler == NONE)
		position--;
	for (int tried = 0; position > 0 && tried < SEARCH_LIMIT; tried++) {
		const struct kp_trace_nesting *open =
			&replay->nestings[replay->stack[--position].call];

		if (get_stack_pointer(replay, position) <= pointer)
			continue;
		if (is_parent(open, call))
			return position + 1;
		if (is_repeated_callback(open, call) ||
		    (is_sibling(open, call) &&
		     get_stack_pointer(replay, position) - pointer <= STACK_ARGUMENT_BYTES))
			return position;
	}
	return NONE;
}

/* A handler's stack may lie above the thread's: a call belongs to the one that it is nearer to. */
static bool has_left_handler(const struct replay *replay, size_t handler, uint64_t pointer)
{
	return handler != NONE && handler > 0 &&
	       get_distance(pointer, get_stack_pointer(replay, handler - 1)) <
		       get_distance(pointer, get_stack_pointer(replay, handler));
}

static size_t find_height_by_pointer(const struct replay *replay, uint64_t pointer)
{
	size_t height = replay->height;

	while (height > 0) {
		const size_t handler = replay->stack[height - 1].handler;

		if (has_left_handler(replay, handler, pointer))
			height = handler;
		else if (get_stack_pointer(replay, height - 1) <= pointer)
			height--;
		else
			break;
	}
	return height;
}

/*
 * A handler nests in whatever it interrupted, which is not an earlier handler at the same stack
 * address.
 */
static size_t find_handler_height(const struct replay *replay, uint64_t pointer)
{
	const size_t handler = replay->height ? replay->stack[replay->height - 1].handler : NONE;

	return handler != NONE && get_stack_pointer(replay, handler) <= pointer ? handler
										: replay->height;
}

/* Whether two calls whose parents were not recorded have the same parent. */
static bool have_same_parent(const struct replay *replay, size_t earlier, size_t later)
{
	const struct kp_trace_call *first = &replay->calls[earlier];
	const struct kp_trace_call *second = &replay->calls[later];
	const struct kp_trace_nesting *open = &replay->nestings[earlier];
	const struct kp_trace_nesting *call = &replay->nestings[later];

	if (second->stack_pointer <= first->stack_pointer || is_repeated_callback(open, call))
		return true;

	const bool is_recursion = first->caller == second->caller || is_parent(open, call);

	return is_sibling(open, call) && !is_recursion &&
	       second->stack_pointer - first->stack_pointer <= STACK_ARGUMENT_BYTES;
}

static void replay_call(struct replay *replay, size_t index)
{
	const uint64_t pointer = replay->calls[index].stack_pointer;
	const bool is_handler = is_signal(replay, index);
	size_t height = is_handler ? find_handler_height(replay, pointer)
				   : find_height_by_function(replay, index);

	if (height == NONE)
		height = find_height_by_pointer(replay, pointer);

	const size_t outer_handler = height > 0 ? replay->stack[height - 1].handler : NONE;

	replay->starts_run[index] =
		index == 0 ||
		(height == 0 && !have_same_parent(replay, replay->stack[0].call, index));
	replay->nestings[index].depth = (int64_t)height;
	replay->stack[height] = (struct frame){ index, is_handler ? height : outer_handler };
	replay->height = height + 1;
}

static bool matches_anchor(const struct replay *replay, const struct anchor *anchor, size_t index)
{
	return anchor->stack_pointer == replay->calls[index].stack_pointer &&
	       anchor->caller == replay->nestings[index].caller.id;
}

/* Returns the anchor of the call's frame, or else the slot for it. */
static struct anchor *find_anchor(const struct replay *replay, size_t index)
{
	const uint64_t key = replay->calls[index].stack_pointer ^ replay->nestings[index].caller.id;
	const size_t home = key * 0x9e3779b97f4a7c15ULL >> 32;
	struct anchor *anchor = nullptr;

	for (size_t probe = 0; probe < SEARCH_LIMIT; probe++) {
		anchor = &replay->anchors[(home + probe) % (2 * replay->count)];
		if (anchor->stack_pointer == 0 || matches_anchor(replay, anchor, index))
			break;
	}
	return anchor;
}

/* Returns the depth of the run's outermost calls, or `fallback` if no later call determines it. */
static int64_t get_run_depth(const struct replay *replay, size_t start, size_t end,
			     int64_t fallback)
{
	for (size_t index = start; index < end; index++) {
		const struct anchor *anchor = find_anchor(replay, index);

		if (replay->nestings[index].depth == 0 && matches_anchor(replay, anchor, index))
			return anchor->depth;
	}
	return fallback;
}

static void join_runs(struct replay *replay)
{
	int64_t level = -1;

	for (size_t end = replay->count, start = end; end > 0; end = start) {
		while (!replay->starts_run[--start])
			;
		level = get_run_depth(replay, start, end, level + 1);
		for (size_t index = end; index-- > start;) {
			struct kp_trace_nesting *nesting = &replay->nestings[index];

			nesting->depth += level;
			*find_anchor(replay, index) =
				(struct anchor){ replay->calls[index].stack_pointer,
						 nesting->caller.id, nesting->depth };
		}
	}
}

void kp_trace_compute_depths(const struct kp_trace *trace, struct kp_trace_nesting *nestings,
			     void *scratch)
{
	struct replay replay = {
		.calls = trace->calls, .nestings = nestings, .count = trace->count, .stack = scratch
	};

	replay.anchors = (struct anchor *)(replay.stack + replay.count);
	replay.starts_run = (bool *)(replay.anchors + 2 * replay.count);
	for (size_t index = 0; index < replay.count; index++)
		replay_call(&replay, index);
	join_runs(&replay);
}

size_t kp_trace_keep_last(struct kp_trace_nesting *nestings, size_t count, size_t requested)
{
	const size_t start = count - KP_MIN(count, requested);
	int64_t min_depth = INT64_MAX;

	for (size_t index = start; index < count; index++)
		min_depth = KP_MIN(min_depth, nestings[index].depth);
	for (size_t index = start; index < count; index++)
		nestings[index].depth -= min_depth;
	return start;
}
