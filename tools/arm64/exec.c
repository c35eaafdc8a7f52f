/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Preloaded under qemu-user, so that spinwire-sim can start its command. qemu hands an exec to the
 * host, which with no binfmt handler cannot run an arm64 program, nor load an arm64 LD_PRELOAD.
 */
#include <elf.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool is_arm64(const char *path)
{
    Elf64_Ehdr header;
    int fd = open(path, O_RDONLY);

    if (fd < 0)
        return false;
    bool whole = read(fd, &header, sizeof(header)) == sizeof(header);

    close(fd);
    return whole && !memcmp(header.e_ident, ELFMAG, SELFMAG) && header.e_machine == EM_AARCH64;
}

/* The next qemu gives it to its guest, and host programs on the way never see it. */
static void pass_preload_to_guest(void)
{
    const char *preload = getenv("LD_PRELOAD");
    char *setting;

    if (!preload || asprintf(&setting, "LD_PRELOAD=%s", preload) < 0)
        return;
    setenv("QEMU_SET_ENV", setting, 1);
    unsetenv("LD_PRELOAD");
    free(setting);
}

int execvp(const char *file, char *const argv[])
{
    size_t count = 1;

    pass_preload_to_guest();
    if (!strchr(file, '/') || !is_arm64(file))
        return execvpe(file, argv, environ);
    while (argv[count])
        count++;
    char *command[count + 2];

    command[0] = "qemu-aarch64";
    command[1] = (char *)file;
    memcpy(&command[2], &argv[1], count * sizeof(*argv));
    return execvpe(command[0], command, environ);
}
