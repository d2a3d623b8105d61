/* The runtime's settings, as options. */
#pragma once

#include "ctl/cli/command.h"
#include "lib/config/settings.h"

#define KP_MAX_SETTINGS 32

/* An option table, empty until a command's `prepare` calls the function below. */
extern struct kp_option kp_setting_options[KP_MAX_SETTINGS + 1];

/* `names` is such as "event|rate", or nullptr for every setting that has an option. */
void kp_add_setting_options(const char *names);

/* Returns the given options as a nullptr-terminated array of VARIABLE=VALUE, which is allocated. */
char **kp_format_given_settings(void);

/* Whether any of those options, such as "event|rate", was given. */
bool kp_setting_was_given(const char *names);

/* Applies the given options to `settings`. A new event or rate clears the previous period. */
void kp_apply_given_settings(struct kp_settings *settings);

/* Exports the options to the environment and loads the settings. Exits on an invalid variable. */
struct kp_settings kp_export_settings(void);
