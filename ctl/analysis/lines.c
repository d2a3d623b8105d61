#include "ctl/analysis/view_internal.h"

/* The profile interns its strings, so the key can compare them by pointer. */
#define LINE_LAYOUT KP_ROW_LAYOUT(struct kp_view_line, self)

static struct kp_view_line make_line_key(const struct kp_view *view, kp_id place)
{
	const kp_id id = view->profile->locations.at[place].line;
	struct kp_view_line key = { .function = view->function_by_location[place],
				    .file = "",
				    .inlined = "" };

	if (id == KP_NONE)
		return key;

	const struct kp_line *line = &view->profile->lines.at[id];

	key.file = line->file;
	key.line = line->number;
	if (line->inlined_at != KP_NONE)
		key.inlined = line->function;
	return key;
}

void kp_view_add_lines(struct kp_view *view)
{
	struct kp_table lines = { 0 };

	KP_FOR_EACH_ROW (bin, view, bins) {
		const struct kp_view_line key = make_line_key(view, bin->location);
		struct kp_view_line *line = kp_find_or_add_row(&lines, LINE_LAYOUT, &key);

		kp_add_weight(&line->self, bin->weight);
	}
	view->lines = kp_detach_rows(&lines, LINE_LAYOUT, &view->line_count);
	for (size_t i = 0; i < view->line_count; i++)
		view->lines[i].inlined = kp_view_demangle(view, view->lines[i].inlined);
	KP_SORT(view->lines, view->line_count, KP_DESCENDING(view->lines, self.value));
}
