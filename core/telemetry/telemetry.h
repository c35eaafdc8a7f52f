/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The socket by which the spinwire command looks inside the app. Each client has a thread, which
 * holds no lock while it waits for its client, nor waits long for a worker.
 */
#ifndef CORE_TELEMETRY_TELEMETRY_H
#define CORE_TELEMETRY_TELEMETRY_H

/* After control_start(). If there can be no socket it warns, and the app goes on without. */
void telemetry_start(const char *instance);

/* The ports have started, and the workers run. */
void telemetry_note_running(void);

/* Ends every client. */
void telemetry_stop(void);

/* With no lock: calls the functions of the app's metrics, and keeps what they give for reports. */
void registry_call_metrics(void);

/* Frees the app's metrics and commands, once no other thread is left to use them. */
void registry_clear(void);

#endif
