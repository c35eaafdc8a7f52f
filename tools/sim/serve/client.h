/* SPDX-License-Identifier: BSD-3-Clause */
/* One vfio-user client, and the PCI function as it has set it up. */
#pragma once

#include "host/function.h"
#include "host/host.h"
#include "serve/message.h"
#include "serve/ram.h"

struct client {
    unsigned nic;
    int pid;
    bool has_version, was_warned;
    struct config_space config;
    struct vectors vectors;
    struct iommu iommu;
    struct ram ram;
};

/* client.c: answers a client until it hangs up, and leaves the card closed. */
void client_serve(unsigned nic, int socket);

/* regions.c: under the model's lock. Errors are negative errnos. */
int regions_read(struct client *client, struct access *access);
int regions_write(struct client *client, const struct access *access);
/* A function-level reset. Mappings and eventfds are the host's, and stay. */
void regions_reset(struct client *client);
