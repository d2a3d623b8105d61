#include "ctl/export/labels.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "ctl/base/escape.h"
#include "ctl/base/memory.h"

struct label_entry {
	const char *name;
	const char *object;
	uint64_t address;
	uint32_t function;
};

static int compare_entries(const void *left, const void *right)
{
	const struct label_entry *a = left, *b = right;
	int order = strcmp(a->name, b->name);

	if (order == 0)
		order = strcmp(a->object, b->object);
	return order ? order : (a->address > b->address) - (a->address < b->address);
}

static struct label_entry *sort_entries(const struct kp_view *view)
{
	struct label_entry *entries = kp_xcalloc(view->function_count, sizeof(*entries));

	for (uint32_t i = 0; i < view->function_count; i++) {
		const struct kp_view_function *function = &view->functions[i];

		entries[i] = (struct label_entry){ *function->name ? function->name : "???",
						   view->objects[function->object].name,
						   function->address, i };
	}
	qsort(entries, view->function_count, sizeof(*entries), compare_entries);
	return entries;
}

/* Frees `text`. */
static char *escape_and_free(char *text)
{
	char *printable = kp_escape_text(text);

	free(text);
	return printable;
}

static char *format_label(const struct label_entry *entry, bool with_object, unsigned ordinal)
{
	char number[16] = "";

	if (ordinal > 1)
		snprintf(number, sizeof(number), " #%u", ordinal);
	if (with_object)
		return escape_and_free(
			kp_xasprintf("%s [%s]%s", entry->name, entry->object, number));
	if (ordinal > 1)
		return escape_and_free(kp_xasprintf("%s%s", entry->name, number));
	return kp_escape_text(entry->name);
}

static void label_same_name_functions(const struct label_entry *entries, size_t count,
				      char **labels)
{
	const bool with_object = strcmp(entries[0].object, entries[count - 1].object) != 0;
	unsigned ordinal = 0;

	for (size_t i = 0; i < count; i++) {
		if (i > 0 && strcmp(entries[i].object, entries[i - 1].object) != 0)
			ordinal = 0;
		labels[entries[i].function] = format_label(&entries[i], with_object, ++ordinal);
	}
}

char **kp_create_function_labels(const struct kp_view *view)
{
	struct label_entry *entries = sort_entries(view);
	char **labels = kp_xcalloc(view->function_count + 1, sizeof(*labels));

	for (size_t first = 0, end = 1; first < view->function_count; first = end++) {
		while (end < view->function_count &&
		       strcmp(entries[end].name, entries[first].name) == 0)
			end++;
		label_same_name_functions(&entries[first], end - first, labels);
	}
	free(entries);
	return labels;
}

void kp_free_labels(char **labels)
{
	for (char **label = labels; *label; label++)
		free(*label);
	free(labels);
}

char *kp_format_thread_label(const struct kp_view *view, uint32_t thread)
{
	const struct kp_view_thread *entry = &view->threads[thread];
	const struct kp_view_process *process = &view->processes[entry->process];
	const char *name = *entry->name ? entry->name : entry->tid ? "thread" : "no thread";
	const bool with_process = view->process_count > 1 && strcmp(name, process->name) != 0;
	char rank[24] = "", tid[24] = "";

	if (process->rank >= 0)
		snprintf(rank, sizeof(rank), "rank %" PRId32 ": ", process->rank);
	if (entry->tid)
		snprintf(tid, sizeof(tid), " (%" PRIu64 ")", entry->tid);
	return escape_and_free(kp_xasprintf("%s%s%s%s%s", rank, with_process ? process->name : "",
					    with_process ? ": " : "", name, tid));
}
