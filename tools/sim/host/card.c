/* SPDX-License-Identifier: BSD-3-Clause */
/* Brings a card to life in this process, and gives its device a host. */
#include "host/host.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

struct open_card *open_cards[MAX_NICS];

static uint8_t *translate(void *context, uint64_t iova, uint64_t *length)
{
    return iommu_translate(((struct open_card *)context)->iommu, iova, length);
}

static void interrupt(void *context, unsigned vector)
{
    int fd = ((struct open_card *)context)->vectors[vector];

    if (fd >= 0)
        eventfd_write(fd, 1);
}

void say(const char *lead, const char *text)
{
    char line[VIOLATION_BYTES + 64];

    snprintf(line, sizeof(line), "spinwire-sim: %s%s\n", lead, text);
    (void)!write(STDERR_FILENO, line, strlen(line));
}

static void report_violation(void *context, const char *text)
{
    const struct open_card *card = context;
    unsigned number = atomic_fetch_add(&shared->violation_count, 1);

    if (number >= KEPT_VIOLATIONS)
        return;
    snprintf(shared->violations[number], VIOLATION_BYTES, "%s: %s", card->nic->config.pci, text);
    say("violation: ", shared->violations[number]);
}

static struct device *create_device(struct open_card *card)
{
    const struct nic_config *config = &card->nic->config;
    struct device_setup setup = {
        .card = &cards[config->card],
        .mac = config->mac,
        .trusted = config->trusted,
        .steady = shared->settings.lock_step,
        .seed = shared->settings.seed,
        .host = {card, card->bar, shared->settings.trap_mmio, translate, interrupt,
                 report_violation},
        .wire = wire_plug(&card->wire, shared, card->nic),
        .tally = &card->nic->tally,
    };

    return device_create(&setup, clock_ns(CLOCK_MONOTONIC));
}

struct open_card *card_open(unsigned index, struct iommu *iommu, int fd)
{
    struct open_card *card = calloc(1, sizeof(*card));

    if (!card)
        return NULL;
    card->nic = &shared->nics[index];
    card->iommu = iommu;
    for (unsigned i = 0; i < DEVICE_VECTORS; i++)
        card->vectors[i] = -1;
    card->bar = mmap(NULL, DEVICE_BAR_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (card->bar != MAP_FAILED) {
        card->device = create_device(card);
        if (card->device) {
            card->nic->holder = holder_of(getpid(), PHASE_STARTING);
            return open_cards[index] = card;
        }
        munmap(card->bar, DEVICE_BAR_BYTES);
    }
    free(card);
    return NULL;
}

void card_close(unsigned index)
{
    struct open_card *card = open_cards[index];

    open_cards[index] = NULL;
    card->nic->holder = holder_of(0, PHASE_CLOSED);
    device_destroy(card->device);
    for (unsigned i = 0; i < DEVICE_VECTORS; i++)
        if (card->vectors[i] >= 0)
            close(card->vectors[i]);
    munmap(card->bar, DEVICE_BAR_BYTES);
    free(card);
}

void cards_forget_mappings(void)
{
    for (unsigned i = 0; i < shared->nic_count; i++)
        if (open_cards[i])
            device_forget_mappings(open_cards[i]->device);
}
