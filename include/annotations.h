/* Attributes, and the few macros that every layer needs. */
#ifndef KP_ANNOTATIONS_H
#define KP_ANNOTATIONS_H

/* Visible outside the runtime. Everything else is hidden. */
#define KP_EXPORT __attribute__((visibility("default")))
/* Interposes a libc function, unless the program defines that symbol itself. */
#define KP_INTERPOSE KP_EXPORT __attribute__((weak))

#define KP_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define KP_MIN(a, b) ((a) < (b) ? (a) : (b))
#define KP_MAX(a, b) ((a) > (b) ? (a) : (b))
#define KP_ROUND_UP(value, unit) (((value) + (unit) - 1) / (unit) * (unit))

#define KP_NS_PER_SECOND 1000000000ULL

#endif
