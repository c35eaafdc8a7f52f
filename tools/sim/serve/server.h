/* SPDX-License-Identifier: BSD-3-Clause */
/* The vfio-user host: the launcher serves a card on a UNIX socket, to one client at a time. */
#pragma once

#include "shared.h"

#include <pthread.h>

struct server {
    const char *path; /* NULL if the card is not served, and then each call does nothing */
    unsigned nic;
    bool listens, has_thread;
    int listener;
    pthread_t thread;
    pthread_mutex_t lock; /* for the two below */
    bool stopping;
    int connection;
};

/* These say what is wrong, on stderr, before they return false. */
bool server_listen(struct server *server);
bool server_start(struct server *server, struct shared *state, unsigned nic);
/* Hangs up, closes the card and removes the socket, as far as any of them came to be. */
void server_finish(struct server *server);
