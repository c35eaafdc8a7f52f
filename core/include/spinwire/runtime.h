/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Starting and stopping an app.
 *
 * An app calls spw_init(), opens its ports and adds its pollers, and then calls spw_run() and
 * spw_cleanup().
 */
#ifndef SPINWIRE_RUNTIME_H
#define SPINWIRE_RUNTIME_H

#include <spinwire/base.h>

SPW_BEGIN_DECLS

/** How serious a log message is. The numbers are those that `--log-level` takes. */
enum spw_log_level {
    SPW_LOG_ERROR = 4, /**< Something has failed. */
    SPW_LOG_WARNING,   /**< Something is probably wrong, but the app goes on. */
    SPW_LOG_NOTICE,    /**< An event that an operator should know of. */
    SPW_LOG_INFO,      /**< An ordinary step, such as the opening of a port. */
    SPW_LOG_DEBUG,     /**< Details, with a line for each firmware command. */
    SPW_LOG_TRACE,     /**< The bytes of each firmware command too. */
};

/**
 * The options of spw_init(). `cards`, `vdevs`, `lcores` and `options` can replace a command line or
 * add to one. Each list ends with NULL, and all the text must last until spw_cleanup().
 */
struct spw_config {
    size_t size; /**< The size of this struct, which the caller sets. */
    /**
     * Leaves SIGINT, SIGTERM and SIGHUP to the app, which calls spw_stop() when it is ready to end.
     * Even without this, SIGHUP is left alone if it is ignored or has a handler at spw_init().
     */
    bool own_signals;
    /** Takes the library's messages in place of stderr, one at a time and with no newline. */
    void (*log)(enum spw_log_level level, const char *message);
    const char *const *cards;   /**< The cards to use, each written as for `-a`. */
    const char *const *vdevs;   /**< The virtual ports, each written as for `--vdev`. */
    const char *lcores;         /**< The workers' CPUs, written as for `--lcores`. */
    const char *const *options; /**< Any other runtime options, one word in each string. */
    /** How many of the app's own threads may be workers at once. See spw_worker_register(). */
    uint32_t own_workers;
    uint32_t reserved; /**< This is reserved, and stays zero. */
};

/**
 * Reads the runtime options, up to `--`, and finds the ports. It opens no device yet. The calling
 * thread moves off the workers' CPUs if it may use another, and so do threads that it starts later.
 *
 * To embed Spinwire in another program, pass NULL for both `argc` and `argv`. It then has only the
 * cards and workers that `config` names, handles no signal, and leaves the caller on its CPUs.
 * @param argc The address of main()'s count, which is lowered to match `argv`.
 * @param argv The address of main()'s arguments. The program's name and the app's options remain.
 * @param config The options. It may be NULL if there is a command line.
 * @return 0, or a negative errno.
 * @retval -ECANCELED The user gave `--help` or `--version`. This is no failure: print spw_error()
 *     on standard output, and exit with status 0.
 * @retval -EINVAL An option is unknown or wrong.
 * @retval -ENOTSUP An option or a kind of port is not supported, or was left out of this build.
 * @retval -ENODEV A card is missing, or is not set up for VFIO.
 * @retval -EBUSY Another program is using a card or a file.
 * @retval -EALREADY It was called before, with no spw_cleanup() since.
 * @retval -EIO A worker of the last run is still stuck.
 * @threads One thread, before any other uses the runtime.
 */
int spw_init(int *argc, char ***argv, const struct spw_config *config);

/**
 * Starts the open ports and then the workers, and returns. Call it once for each spw_init(). If a
 * port or a worker cannot start, it also asks for a stop.
 * @return 0, or a negative errno.
 * @retval -EALREADY The workers have been started already.
 * @retval -EAGAIN A worker's thread could not be made.
 * @not_workers
 */
int spw_start(void);

/**
 * Waits for a stop, which comes from a signal, the end of `--duration` or spw_stop(). After a stop,
 * the workers have ended, the ports have sent what they held, and the counters are final.
 * @param timeout_ms How long to wait. A negative value means for ever.
 * @return 0 after a clean stop, or a negative errno.
 * @retval -ETIMEDOUT The app is still running.
 * @retval -EIO The app has stopped, but a port failed or a worker is stuck.
 * @retval -EINVAL spw_start() has not been called.
 * @retval -EDEADLK The wait could never end, because the app runs under `--no-threads`.
 * @not_workers
 */
int spw_wait(int timeout_ms);

/**
 * Calls spw_start(), and then spw_wait() with no timeout.
 * @return 0 after a clean stop, or an error of one of those two.
 * @not_workers
 */
int spw_run(void);

/**
 * Asks the app to stop, and returns at once.
 * @threads Any thread, and signal handlers.
 */
void spw_stop(void);

/**
 * Tells whether a stop has been asked for.
 * @return True once it has.
 * @threads Any thread.
 */
bool spw_stopping(void);

/**
 * Stops the app if need be, closes the ports, writes `--stats-json` and frees every pool. It goes
 * on to the end after a failure, and spw_init() may then be called again.
 * @return 0, or the first failure, such as an error in writing `--stats-json`.
 * @retval -EIO A port failed, or a worker is stuck. A stuck worker means that nothing was freed,
 *     and the app should exit.
 * @retval -EDEADLK The caller is a worker.
 * @threads The thread that called spw_init(), once no other thread of the app uses the library.
 */
int spw_cleanup(void);

/**
 * Has the control thread call `fn(arg)`, once its earlier calls have returned. The control thread
 * is the library's thread for work that may block, so this is how a worker gets such work done.
 * @param fn The function to call.
 * @param arg It is passed to `fn`.
 * @return 0, or a negative errno.
 * @retval -EAGAIN 1024 calls are waiting already.
 * @retval -EINVAL spw_init() has not been called.
 * @threads Any thread. It never blocks.
 */
int spw_control_call(void (*fn)(void *arg), void *arg);

/**
 * Describes the runtime options, for an app's `--help`.
 * @return Constant text of several lines.
 * @threads Any thread.
 */
const char *spw_usage(void);

SPW_END_DECLS
#endif
