/* Folded stacks: "outer;inner WEIGHT", one line for each distinct stack, over all threads. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "ctl/export/export.h"
#include "ctl/export/labels.h"

/* The format has no escapes, and a trailing number would be parsed as a second weight. */
static void replace_delimiters(char *label)
{
	char *space = strrchr(label, ' ');

	if (space && space[1 + strspn(space + 1, "0123456789.")] == '\0')
		*space = '_';
	for (char *semicolon = label; (semicolon = strchr(semicolon, ';'));)
		*semicolon = ':';
}

static void write_stack(const struct kp_call_path *path, char *const *labels, uint64_t weight,
			FILE *out)
{
	for (size_t i = path->depth; i-- > 0;) {
		fputs_unlocked(labels[path->functions[i]], out);
		putc_unlocked(i ? ';' : ' ', out);
	}
	fprintf(out, "%" PRIu64 "\n", weight);
}

void kp_write_folded(const struct kp_view *view, FILE *out)
{
	char **labels = kp_create_function_labels(view);
	struct kp_call_path path = { 0 };

	for (char **label = labels; *label; label++)
		replace_delimiters(*label);
	for (uint32_t node = 0; node < view->node_count; node++) {
		if (view->nodes[node].self.value == 0)
			continue;
		kp_view_get_call_path(view, node, &path);
		write_stack(&path, labels, view->nodes[node].self.value, out);
	}
	free(path.functions);
	kp_free_labels(labels);
}
