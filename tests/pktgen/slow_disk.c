/* SPDX-License-Identifier: BSD-3-Clause */
/* Preloaded: while the file $SLOW_DISK_GATE exists, appending to any file but an empty one hangs.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t write(int fd, const void *bytes, size_t len)
{
    const char *gate = getenv("SLOW_DISK_GATE");
    struct stat status;

    if (gate && !fstat(fd, &status) && S_ISREG(status.st_mode) && status.st_size &&
        fcntl(fd, F_GETFL) & O_APPEND)
        while (!access(gate, F_OK))
            usleep(1000);
    return syscall(SYS_write, fd, bytes, len);
}
