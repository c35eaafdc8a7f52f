/* SPDX-License-Identifier: BSD-3-Clause */
/* Which lcores there are and which CPUs each runs on, from -l, --lcores and -c. */
#ifndef CORE_LCORES_H
#define CORE_LCORES_H

#include <sched.h>

#include <spinwire/base.h>

enum { MAX_LCORES = CPU_SETSIZE };

struct lcores {
    cpu_set_t ids;
    cpu_set_t cpus[MAX_LCORES]; /* by id */
};

/* `option` is the option's name, for the message. */
int lcores_parse_list(struct lcores *lcores, const char *option, const char *text);
int lcores_parse_mask(struct lcores *lcores, const char *text);

/* Every allowed CPU, less the lowest if there are several. */
void lcores_default(struct lcores *lcores, const cpu_set_t *allowed);

/* Refuses CPUs outside `allowed`. Gives those left for other threads: all, if none is spare. */
int lcores_check(const struct lcores *lcores, const cpu_set_t *allowed, cpu_set_t *spare);

/* The lowest member of a set that is not empty. */
unsigned cpu_set_first(const cpu_set_t *set);

/* Writes "0-3,8". */
void cpu_set_format(const cpu_set_t *set, char *text, size_t size);

#endif
