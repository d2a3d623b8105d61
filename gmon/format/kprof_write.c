#include "gmon/format/kprof.h"

#include "gmon/format/kprof_format.h"
#include "gmon/format/load.h"
#include "lib/base/atomic_file.h"
#include "lib/base/error.h"

#define VARINT_MAX_BYTES 10

struct kprof_encoder {
	struct kp_buffer *file;
	struct kp_string_set strings; /* each is written inline at its first occurrence */
};

/* Each step is reversible, so a change within any one word is always detected. */
uint64_t kp_kprof_checksum(const uint8_t *file, size_t size)
{
	uint64_t sum = size;

	for (size_t at = KP_KPROF_CHECKED_FROM; at < size; at += sizeof sum) {
		uint64_t word = 0;

		if (size - at >= sizeof word)
			memcpy(&word, file + at, sizeof word);
		else
			memcpy(&word, file + at, size - at);
		sum = (sum ^ word) * 0x9e3779b97f4a7c15ULL;
		sum ^= sum >> 32;
	}
	return sum;
}

static void write_varint(struct kp_buffer *file, uint64_t number)
{
	uint8_t *next = kp_buffer_reserve(file, VARINT_MAX_BYTES);

	if (!next)
		return;
	for (; number >= 0x80; number >>= 7)
		*next++ = (uint8_t)(number | 0x80);
	*next++ = (uint8_t)number;
	file->size = (size_t)(next - file->bytes);
}

static void write_delta(struct kp_buffer *file, uint64_t delta)
{
	write_varint(file, delta << 1 ^ (0 - (delta >> 63)));
}

static void write_string(struct kprof_encoder *encoder, const char *text)
{
	const size_t length = strlen(text);
	const uint32_t old_count = encoder->strings.index.count;
	const kp_id id = kp_string_set_add(&encoder->strings, text, length);

	if (id == KP_NONE) {
		encoder->file->out_of_memory = true;
	} else if (id < old_count) {
		write_varint(encoder->file, (uint64_t)id << 1);
	} else {
		write_varint(encoder->file, length << 1 | 1);
		kp_buffer_append(encoder->file, text, length);
	}
}

static void write_value(struct kprof_encoder *encoder, const struct kp_column *column,
			uint64_t value, uint64_t *previous)
{
	if (column->type == KP_COLUMN_NUMBER) {
		write_varint(encoder->file, value);
	} else if (column->type == KP_COLUMN_STRING) {
		write_string(encoder, (const char *)(uintptr_t)value);
	} else {
		value = kp_is_id(column) ? (kp_id)(value + 1) : value;

		write_delta(encoder->file, value - *previous);
		*previous = value;
	}
}

static void write_table(struct kprof_encoder *encoder, const struct kp_profile *profile,
			enum kp_table_id table)
{
	const struct kp_schema *schema = &kp_schemas[table];
	const uint32_t count = kp_get_table(profile, table)->count;
	uint64_t previous[KP_MAX_COLUMNS] = { 0 };

	write_varint(encoder->file, count);
	write_varint(encoder->file, schema->column_count);
	for (kp_id id = 0; id < count; id++) {
		const void *row = kp_get_row(profile, table, id);

		for (size_t i = 0; i < schema->column_count; i++)
			write_value(encoder, &schema->columns[i],
				    kp_get_field(row, &schema->columns[i]), &previous[i]);
	}
}

int kp_kprof_encode(const struct kp_profile *profile, struct kp_buffer *file,
		    const char **error_message)
{
	struct kp_kprof_header header = { .version = KP_KPROF_VERSION,
					  .omissions = profile->omissions };
	struct kprof_encoder encoder = { .file = file };

	if (profile->out_of_memory)
		return kp_return_errno(error_message, ENOMEM);
	memcpy(header.magic, KP_KPROF_MAGIC, sizeof header.magic);
	kp_buffer_append(file, &header, sizeof header);
	for (enum kp_table_id table = 0; table < KP_TABLES; table++)
		write_table(&encoder, profile, table);
	kp_string_set_release(&encoder.strings);
	if (file->out_of_memory)
		return kp_return_errno(error_message, ENOMEM);
	if (file->size > KP_FILE_MAX_BYTES)
		return kp_return_error(
			error_message, EFBIG,
			"the profile is over 200 MB; save fewer processes at a time");
	header.size = file->size;
	memcpy(file->bytes, &header, sizeof header);
	header.checksum = kp_kprof_checksum(file->bytes, file->size);
	memcpy(file->bytes, &header, sizeof header);
	return 0;
}

int kp_kprof_write(const struct kp_profile *profile, const char *path, const char **error_message)
{
	struct kp_buffer file = { 0 };
	int result = kp_kprof_encode(profile, &file, error_message);

	if (result == 0)
		result = kp_write_file(path, file.bytes, file.size, kp_profile_is_private(profile),
				       error_message);
	kp_buffer_release(&file);
	return result;
}
