/* SPDX-License-Identifier: BSD-3-Clause */
/* Starts the command with the model preloaded. */
#include "launcher/launcher.h"

#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define MODULE "libspinwire-sim.so"

enum { EXIT_NOT_RUNNABLE = 126, EXIT_NOT_FOUND = 127 };

/* Beside the launcher in a build directory; once installed, by the way from bindir to libdir. */
static bool find_module(const char *home, char module[PATH_MAX])
{
    static const char *const places[] = {".", SIM_MODULE_FROM_BINDIR};

    for (unsigned i = 0; i < sizeof(places) / sizeof(*places); i++) {
        char path[2 * PATH_MAX];

        snprintf(path, sizeof(path), "%s/%s/" MODULE, home, places[i]);
        if (!realpath(path, module))
            continue;
        return !strpbrk(module, " :") ||
               complain("LD_PRELOAD cannot hold '%s'; move it to a path with no space or colon",
                        module);
    }
    return complain("cannot find " MODULE " in %s or %s/%s; build or install Spinwire again", home,
                    home, SIM_MODULE_FROM_BINDIR);
}

static void add_to_variable(const char *name, const char *item)
{
    const char *old = getenv(name);
    char *joined;

    if (asprintf(&joined, "%s%s%s", old ? old : "", old && *old ? ":" : "", item) < 0)
        return;
    setenv(name, joined, 1);
    free(joined);
}

__attribute__((noreturn)) static void execute(char **command, const char *home)
{
    char beside[2 * PATH_MAX];

    execvp(command[0], command);
    if (errno == ENOENT && !strchr(command[0], '/')) {
        snprintf(beside, sizeof(beside), "%s/%s", home, command[0]);
        execv(beside, command);
    }
    int status = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_RUNNABLE;

    complain("cannot run %s: %m; give the path of a program after --", command[0]);
    _exit(status);
}

int spawn(char **command, const char *directory, const sigset_t *mask)
{
    char self[PATH_MAX], module[PATH_MAX];

    if (!realpath("/proc/self/exe", self)) {
        complain("cannot read /proc/self/exe: %m; mount /proc");
        return -1;
    }
    const char *home = dirname(self);

    if (directory && !find_module(home, module))
        return -1;
    int pid = fork();

    if (pid < 0)
        complain("cannot start %s: %m; raise 'ulimit -u'", command[0]);
    if (pid)
        return pid;
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    sigprocmask(SIG_SETMASK, mask, NULL);
    if (directory) {
        setenv(DIRECTORY_VARIABLE, directory, 1);
        add_to_variable("LD_PRELOAD", module);
        add_to_variable("ASAN_OPTIONS", "verify_asan_link_order=0");
    }
    execute(command, home);
}
