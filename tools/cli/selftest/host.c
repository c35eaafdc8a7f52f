/* SPDX-License-Identifier: BSD-3-Clause */
#include "host.h"

#include <sched.h>
#include <sys/utsname.h>
#include <time.h>

#include "report.h"

enum { NAP_NS = 100000 };

/* Records what follows the last `separator` in the first line of the file that has `text`. */
static void record_line(const char *name, const char *path, const char *text, char separator)
{
    FILE *file = fopen(path, "re");
    char line[512];
    bool found = false;

    while (file && !found && fgets(line, sizeof(line), file))
        found = strstr(line, text);
    if (file)
        fclose(file);
    if (!found)
        strcpy(line, "unknown");
    line[strcspn(line, "\n")] = '\0';

    const char *last = strrchr(line, separator), *value = last ? last + 1 : line;
    record("%s: %s", name, value + strspn(value, " "));
}

void host_describe(const char *address)
{
    static const char *const attributes[] = {"device", "subsystem_device", "numa_node",
                                             "current_link_speed", "current_link_width"};
    struct utsname system;

    record("spinwire: %s", spw_version());
    record_line("libmlx5", "/proc/self/maps", "/libmlx5.so", '/');
    if (!uname(&system))
        record("kernel: %s %s", system.release, system.machine);
    record_line("processor", "/proc/cpuinfo", "model name", ':');
    record("address: %s", address);
    for (size_t i = 0; i < COUNT_OF(attributes); i++) {
        char path[128];

        snprintf(path, sizeof(path), "/sys/bus/pci/devices/%s/%s", address, attributes[i]);
        record_line(attributes[i], path, "", '\n');
    }
}

bool host_has_avx2(void)
{
#if defined(__x86_64__)
    return __builtin_cpu_supports("avx2");
#else
    return false;
#endif
}

int host_worker_cpu(void)
{
    cpu_set_t allowed;
    size_t cpu = CPU_SETSIZE - 1;

    if (sched_getaffinity(0, sizeof(allowed), &allowed))
        return 0;
    while (cpu && !CPU_ISSET(cpu, &allowed))
        cpu--;
    return (int)cpu;
}

double seconds_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

bool wait_more(double deadline)
{
    if (interrupted || seconds_now() > deadline)
        return false;
    nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
    return true;
}
