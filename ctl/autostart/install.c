#include "ctl/autostart/install.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ctl/autostart/syntax.h"
#include "ctl/base/memory.h"
#include "include/annotations.h"
#include "lib/base/string_builder.h"

#define KEEPER_PID_FILE KP_ENVIRONMENT_DIRECTORY "/%N.pid"

/* Directories that ProtectHome= or PrivateTmp= hides from a service. */
static const char *const hidden_directories[] = { "/home/", "/root/", "/run/user/", "/tmp/",
						  "/var/tmp/" };

struct unit_file {
	FILE *out;
	char *bytes;
	size_t size;
};

static FILE *begin_file(struct unit_file *unit_file, const char *name)
{
	unit_file->out = kp_check_alloc(open_memstream(&unit_file->bytes, &unit_file->size));
	fprintf(unit_file->out,
		"# Written by kgmonctl. `kgmonctl autostart disable %s` removes it.\n[Unit]\n",
		name);
	return unit_file->out;
}

/* These two free their last argument. */
static void end_file(struct kp_sysroot *sysroot, struct unit_file *unit_file, char *path)
{
	fclose(unit_file->out);
	kp_sysroot_write_file(sysroot, path, kp_check_alloc(unit_file->bytes), unit_file->size);
	free(unit_file->bytes);
	free(path);
}

static void put_and_free(FILE *out, const char *prefix, char *word)
{
	fprintf(out, "%s%s", prefix, word);
	free(word);
}

static void put_metadata(FILE *out, unsigned created_directories,
			 const struct kp_autostart *autostart)
{
	fprintf(out, KP_CREATED_DIRECTORIES_KEY "=%u\n", created_directories);
	put_and_free(out, KP_OUTPUT_KEY "=", kp_quote_keeping_specifiers(autostart->output));
	fputc('\n', out);
}

static void put_settings(FILE *out, const struct kp_autostart *autostart)
{
	for (char *const *setting = autostart->settings; *setting; setting++) {
		put_and_free(out, "Environment=", kp_quote_word(*setting));
		fputc('\n', out);
	}
}

static void put_required_mount(FILE *out, const char *path)
{
	if (!kp_is_safe_unit_path(path))
		return;
	put_and_free(out, "RequiresMountsFor=", kp_quote_word(path));
	fputc('\n', out);
}

/* systemd refuses some characters in a program's path that it accepts in an argument. */
static void put_tool(FILE *out, const char *assignment, const char *tool)
{
	fputs(assignment, out);
	put_and_free(out, kp_is_safe_unit_path(tool) ? "" : "/bin/sh -c 'exec \"$$0\" \"$$@\"' ",
		     kp_quote_argument(tool));
}

static void put_keeper_command(FILE *out, const char *assignment, const char *tool,
			       const struct kp_autostart *autostart)
{
	put_tool(out, assignment, tool);
	fprintf(out, " autostart-keeper --keep %" PRIu64, autostart->keep);
	put_and_free(out, " --output ", kp_quote_argument(autostart->output));
}

static bool is_world_readable(struct kp_sysroot *sysroot, const char *path)
{
	char *ancestor = kp_xstrdup(path);
	bool is_readable = true;

	for (mode_t required_mode = S_IROTH; is_readable && *ancestor; required_mode = S_IXOTH) {
		const int fd = kp_sysroot_open_file(sysroot, ancestor, O_PATH);
		struct stat status;

		if (fd >= 0) {
			is_readable = fstat(fd, &status) == 0 && (status.st_mode & required_mode);
			close(fd);
		}
		*strrchr(ancestor, '/') = '\0';
	}
	free(ancestor);
	return is_readable;
}

static bool can_be_preloaded(struct kp_sysroot *sysroot, const char *path)
{
	for (size_t i = 0; i < KP_COUNT_OF(hidden_directories); i++)
		if (kp_skip_prefix(path, hidden_directories[i]))
			return false;
	/* The loader splits LD_PRELOAD at spaces and colons. */
	return kp_is_safe_unit_path(path) && !strpbrk(path, " :") &&
	       is_world_readable(sysroot, path);
}

static bool copy_into_sysroot(struct kp_sysroot *sysroot, const char *source,
			      const char *destination, struct kp_error *error)
{
	const int fd = open(source, O_RDONLY | O_CLOEXEC);
	const size_t size = fd < 0 ? 0 : (size_t)lseek(fd, 0, SEEK_END);
	void *bytes = size ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fd, 0) : MAP_FAILED;

	if (fd >= 0)
		close(fd);
	if (bytes == MAP_FAILED)
		return kp_error_set(error, "cannot read %s: %m", source);
	kp_sysroot_write_file(sysroot, destination, bytes, size);
	munmap(bytes, size);
	return true;
}

/* Returns the path to preload: a copy beside the drop-in if the service cannot load `runtime`. */
static char *install_runtime(struct kp_sysroot *sysroot, const char *name, const char *runtime,
			     struct kp_error *error)
{
	const char *original = kp_sysroot_strip_prefix(sysroot, runtime);
	char *copy = kp_get_runtime_copy_path(name), *path = nullptr;

	if (can_be_preloaded(sysroot, original)) {
		kp_sysroot_unlink(sysroot, copy);
		path = kp_xstrdup(original);
	} else if (strchr(copy, ':')) {
		kp_error_set(error, "%s cannot load %s; install kernelprof under /usr/local", name,
			     runtime);
	} else if (copy_into_sysroot(sysroot, runtime, copy, error)) {
		path = kp_xstrdup(copy);
	}
	free(copy);
	return path;
}

/* The name by which a service and its keeper refer to each other: templates pass on %i. */
static char *format_unit_reference(const char *name)
{
	return kp_is_template(name) ? kp_replace_unit_instance(name, "%i") : kp_xstrdup(name);
}

static void write_keeper_unit(struct kp_sysroot *sysroot, const struct kp_service *unit,
			      const char *tool, const char *runtime,
			      const struct kp_autostart *autostart)
{
	char *service = format_unit_reference(unit->name);
	struct unit_file unit_file;
	FILE *out = begin_file(&unit_file, unit->name);

	fprintf(out, "Description=Keeper of the profile of %s\n", service);
	fputs("Documentation=man:kgmonctl-autostart(1)\n", out);
	fprintf(out, "BindsTo=%s\nBefore=%s\nStartLimitIntervalSec=0\n", service, service);
	if (unit->is_early) {
		fputs("DefaultDependencies=no\n", out);
	} else {
		put_required_mount(out, tool);
		put_required_mount(out, autostart->output);
	}
	fputs("\n[Service]\nType=forking\nKillMode=process\nPIDFile=" KEEPER_PID_FILE "\n"
	      "NoNewPrivileges=yes\nRestrictAddressFamilies=none\n"
	      "CapabilityBoundingSet=CAP_DAC_OVERRIDE CAP_FOWNER CAP_SYS_PTRACE "
	      "CAP_SETUID CAP_SETGID CAP_KILL\n",
	      out);
	put_keeper_command(out, "ExecStart=", tool, autostart);
	fputs(" --pid-file " KEEPER_PID_FILE, out);
	put_and_free(out, " --runtime ", kp_quote_argument(runtime));
	put_and_free(out, " -- ", kp_quote_keeping_specifiers(service));
	fputc('\n', out);
	end_file(sysroot, &unit_file, kp_get_keeper_unit_path(unit->name));
	free(service);
}

/* Frees `value`, in which systemd expands specifiers. */
static void put_variable(FILE *out, const char *variable, char *value)
{
	char *setting = kp_xasprintf("%s=%s", variable, value);

	put_and_free(out, "Environment=", kp_quote_keeping_specifiers(setting));
	fputc('\n', out);
	free(setting);
	free(value);
}

/* Only for a process that outlives its keeper, and would write into its working directory. */
static void put_output(FILE *out, const char *output)
{
	char *literal = kp_escape_by_doubling(output, '%');

	put_variable(out, "KERNELPROF_OUTPUT", kp_xasprintf("%s/%%n", literal));
	free(literal);
}

/* systemd rereads environment files for each command. "-+": optional, outside the sandbox. */
static void put_refresh_command(FILE *out, const char *runtime, const char *tool)
{
	fputs("# The commands before this one may have written an EnvironmentFile=.\n", out);
	put_tool(out, "ExecStartPre=-+", tool);
	put_and_free(out, " autostart-keeper --refresh --runtime ", kp_quote_argument(runtime));
	fputs(" -- %n\n", out);
}

bool kp_install_service(struct kp_sysroot *sysroot, const struct kp_service *unit,
			const struct kp_autostart *autostart, struct kp_error *error)
{
	const unsigned created_directories = kp_count_created_directories(sysroot, unit->name);
	const char *tool = kp_sysroot_strip_prefix(sysroot, autostart->tool);
	char *runtime = install_runtime(sysroot, unit->name, autostart->runtime, error);
	struct unit_file unit_file;

	if (!runtime)
		return false;
	write_keeper_unit(sysroot, unit, tool, runtime, autostart);

	char *service = format_unit_reference(unit->name);
	FILE *out = begin_file(&unit_file, unit->name);

	fprintf(out, "Wants=" KP_KEEPER_PREFIX "%s\n", service);
	put_metadata(out, created_directories, autostart);
	fputs("\n[Service]\n", out);
	put_variable(out, "LD_PRELOAD", kp_unit_append_preload(unit, runtime));
	put_output(out, autostart->output);
	put_settings(out, autostart);
	fputs("# Written at each start, with the LD_PRELOAD that the unit has by then.\n"
	      "EnvironmentFile=-" KP_ENVIRONMENT_DIRECTORY "/%n\n",
	      out);
	if (unit->may_write_environment)
		put_refresh_command(out, runtime, tool);
	end_file(sysroot, &unit_file, kp_get_main_file_path(unit->name));
	free(service);
	free(runtime);
	return kp_sysroot_check(sysroot, error);
}

static void write_kernel_saver(struct kp_sysroot *sysroot, const char *tool,
			       const struct kp_autostart *autostart)
{
	struct unit_file unit_file;
	FILE *out = begin_file(&unit_file, KP_KERNEL);

	fputs("Description=Keeper of the kernel's profile\n"
	      "Documentation=man:kgmonctl-autostart(1)\n"
	      "BindsTo=" KP_KERNEL_UNIT "\nAfter=" KP_KERNEL_UNIT "\n",
	      out);
	put_required_mount(out, autostart->output);
	fputs("\n[Service]\nType=oneshot\nRemainAfterExit=yes\n", out);
	put_keeper_command(out, "ExecStop=", tool, autostart);
	fputs(" " KP_KERNEL "\n", out);
	end_file(sysroot, &unit_file, kp_xstrdup(KP_UNIT_DIRECTORY "/" KP_KERNEL_SAVER));
}

bool kp_install_kernel(struct kp_sysroot *sysroot, const struct kp_autostart *autostart,
		       struct kp_error *error)
{
	const unsigned created_directories = kp_count_created_directories(sysroot, KP_KERNEL);
	const char *tool = kp_sysroot_strip_prefix(sysroot, autostart->tool);
	struct unit_file unit_file;

	write_kernel_saver(sysroot, tool, autostart);

	FILE *out = begin_file(&unit_file, KP_KERNEL);

	fputs("Description=Profiler of the kernel\n"
	      "Documentation=man:kgmonctl-autostart(1)\n"
	      "DefaultDependencies=no\nBefore=sysinit.target shutdown.target\n"
	      "Conflicts=shutdown.target\nWants=" KP_KERNEL_SAVER "\n",
	      out);
	put_required_mount(out, tool);
	put_metadata(out, created_directories, autostart);
	fputs("\n[Service]\nType=oneshot\nRemainAfterExit=yes\n", out);
	put_settings(out, autostart);
	put_tool(out, "ExecStart=", tool);
	fputs(" on " KP_KERNEL "\n", out);
	end_file(sysroot, &unit_file, kp_get_main_file_path(KP_KERNEL));
	kp_sysroot_symlink(sysroot, KP_KERNEL_LINK_DIRECTORY "/" KP_KERNEL_UNIT,
			   "../" KP_KERNEL_UNIT);
	return kp_sysroot_check(sysroot, error);
}
