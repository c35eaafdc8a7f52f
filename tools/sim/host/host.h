/* SPDX-License-Identifier: BSD-3-Clause */
/* The preloaded host: it stands in for sysfs, vfio-pci and the IOMMU, and runs the devices. */
#pragma once

#include "host/iommu.h"
#include "wires/wire.h"

#include <limits.h>
#include <signal.h>

#define EXPORT __attribute__((visibility("default")))

/* NULL unless the process runs under the launcher. */
extern struct shared *shared;

/* A card that this process has open. */
struct open_card {
    struct nic *nic;
    struct device *device;
    struct iommu *iommu;
    uint8_t *bar;     /* the device's view */
    uint8_t *guarded; /* the driver's view, if its stores are trapped */
    int vectors[DEVICE_VECTORS];
    struct wire wire;
};

/* By their place among the shared NICs. Guarded by the model's lock. */
extern struct open_card *open_cards[MAX_NICS];

/* paths.c */
/* The path to use in place of `path`: itself, or `buffer`. */
const char *redirect(const char *path, char buffer[PATH_MAX]);

/* vfio.c: each ignores a descriptor that is none of its business. */
/* Takes note of a redirected file that was opened, or closes it and fails the open. */
void vfio_adopt(const char *path, int *fd);
bool vfio_ioctl(int fd, unsigned long request, void *argument, int *result);
void vfio_mapped(int fd, void *address, size_t length, off_t offset);
void vfio_unmapping(void *address, size_t length);
void vfio_closing(int fd);

/* card.c: under the lock. */
struct open_card *card_open(unsigned index, struct iommu *iommu, int fd);
void card_close(unsigned index);
void cards_forget_mappings(void);
/* One line on stderr, by means that the fault handler may use too. */
void say(const char *lead, const char *text);

/* runner.c */
void model_lock(void);
void model_unlock(void);
bool model_is_locked_here(void);
/* Ends a nap of the model's thread. */
void model_wake(void);
/* Starts or stops the thread, so that it runs while a card is open. Not under the lock. */
bool model_follow_cards(void);

/* trap.c */
void trap_guard(struct open_card *card, void *address);
/* Takes the program's own change of a signal's action, if that is the signal that we trap with. */
bool trap_keeps_action(int number, const struct sigaction *action, struct sigaction *old);
/* The signals to block in place of `set`: itself, or `copy`. */
const sigset_t *trap_spare_signal(int how, const sigset_t *set, sigset_t *copy);
