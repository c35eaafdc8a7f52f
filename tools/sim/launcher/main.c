/* SPDX-License-Identifier: BSD-3-Clause */
/* spinwire-sim: runs a command with simulated cards, and tends their wires while it runs. */
#include "launcher/launcher.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EXIT_USAGE = 2, EXIT_BY_SIGNAL = 128 };
enum { DRAIN_TICK_NS = 2000000, IDLE_TICK_NS = 50000000 };

static struct options options;
static struct directory directory;
static struct drain drain;

static bool same_file(const char *a, const char *b)
{
    struct stat first, second;

    return a && b && !stat(a, &first) && !stat(b, &second) && S_ISREG(first.st_mode) &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

/* That writing `path` harms no input, nor the first `outputs` recordings. */
static bool is_free(const char *path, unsigned outputs)
{
    for (unsigned i = 0; i < options.nic_count; i++)
        if (same_file(path, options.outsides[i].in_path) ||
            (i < outputs && same_file(path, options.outsides[i].out_path)))
            return complain("%s is named twice, and would be overwritten; choose another file",
                            path);
    return true;
}

static bool open_files(FILE **report)
{
    for (unsigned i = 0; i < options.nic_count; i++)
        if (!outside_open_input(&options.outsides[i]))
            return false;
    for (unsigned i = 0; i < options.nic_count; i++)
        if (!is_free(options.outsides[i].out_path, i) || !outside_open_output(&options.outsides[i]))
            return false;
    if (!options.report)
        return true;
    if (!is_free(options.report, options.nic_count))
        return false;
    *report = fopen(options.report, "we");
    return *report ||
           complain("cannot write --report %s: %m; name a file that you may write", options.report);
}

static void block_signals(sigset_t *handled, sigset_t *before)
{
    static const int signals[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
                                  SIGUSR2, SIGALRM, SIGCHLD, SIGPIPE};

    sigemptyset(handled);
    for (unsigned i = 0; i < sizeof(signals) / sizeof(*signals); i++)
        sigaddset(handled, signals[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, handled, before);
}

static int supervise(int pid, const sigset_t *handled)
{
    bool draining = options.settings.until_drained;
    int status;

    while (waitpid(pid, &status, WNOHANG) != pid) {
        struct timespec tick = {0, draining ? DRAIN_TICK_NS : IDLE_TICK_NS};
        siginfo_t info;
        int number = sigtimedwait(handled, &info, &tick);

        /* What the terminal sends, the command has had too. */
        if (number > 0 && number != SIGCHLD && number != SIGPIPE && info.si_code != SI_KERNEL)
            kill(pid, number);
        directory_note_deaths(&directory);
        if (draining && drain_is_done(&drain, directory.shared)) {
            kill(pid, SIGTERM);
            draining = false;
        }
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_BY_SIGNAL + WTERMSIG(status);
}

static bool needs_preload(void)
{
    for (unsigned i = 0; i < options.nic_count; i++)
        if (!options.nics[i].served)
            return true;
    return false;
}

static int run(const sigset_t *handled, const sigset_t *before)
{
    for (unsigned i = 0; i < options.nic_count; i++)
        if (!server_listen(&options.servers[i]))
            return EXIT_USAGE;
    int pid = spawn(options.command, needs_preload() ? directory.path : NULL, before);

    if (pid < 0)
        return EXIT_FAILURE;
    for (unsigned i = 0; i < options.nic_count; i++)
        if (!outside_start(&options.outsides[i], &directory.shared->nics[i]) ||
            !server_start(&options.servers[i], directory.shared, i)) {
            kill(pid, SIGKILL);
            break;
        }
    return supervise(pid, handled);
}

int main(int argc, char **argv)
{
    sigset_t handled, before;
    FILE *report = NULL;

    if (!options_parse(&options, argc, argv) || !open_files(&report))
        return EXIT_USAGE;
    block_signals(&handled, &before);
    if (!directory_create(&directory, &options))
        return EXIT_FAILURE;
    int status = run(&handled, &before);
    bool sound = true;

    for (unsigned i = 0; i < options.nic_count; i++)
        server_finish(&options.servers[i]);
    for (unsigned i = 0; i < options.nic_count; i++)
        sound &= outside_finish(&options.outsides[i]);
    if (report)
        sound &= report_write(directory.shared, report, options.report);
    unsigned violations = directory.shared->violation_count;

    if (violations > KEPT_VIOLATIONS)
        complain("%u more violations are not shown", violations - KEPT_VIOLATIONS);
    directory_remove(&directory);
    return status ? status : violations || !sound;
}
