/* Service names. The caller frees returned strings. */
#pragma once

#include "ctl/base/error.h"

#define KP_SERVICE_SUFFIX ".service"
/* Prefixed to a service's name, this gives the name of its keeper's unit. */
#define KP_KEEPER_PREFIX "kernelprof-keep-"

/* Validates `text`, and appends KP_SERVICE_SUFFIX if it is missing. */
[[nodiscard]] char *kp_parse_service_name(const char *text, struct kp_error *error);

/* The instance of "getty@tty1.service" is "tty1". It is empty where there is none. */
char *kp_get_unit_instance(const char *name);

/* An empty `instance` gives the template. A name without "@" is returned unchanged. */
char *kp_replace_unit_instance(const char *name, const char *instance);

bool kp_is_template(const char *name);

/* Expands the specifiers that derive from `name`, and those for the system's directories. */
[[nodiscard]] char *kp_expand_specifiers(const char *text, const char *name,
					 struct kp_error *error);
