/* SPDX-License-Identifier: BSD-3-Clause */
/* Brings a card to life in this process, and gives its device a host. */
#include "host/host.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct shared *shared;
struct open_card *open_cards[MAX_NICS];

static uint8_t *translate(void *context, uint64_t iova, uint64_t *length)
{
    return iommu_translate(((struct open_card *)context)->slot.iommu, iova, length);
}

static void interrupt(void *context, unsigned vector)
{
    vectors_raise(((struct open_card *)context)->slot.vectors, vector);
}

void say(const char *lead, const char *text)
{
    char line[VIOLATION_BYTES + 64];

    snprintf(line, sizeof(line), "spinwire-sim: %s%s\n", lead, text);
    (void)!write(STDERR_FILENO, line, strlen(line));
}

void card_violation(const struct nic *nic, const char *text)
{
    unsigned number = atomic_fetch_add(&shared->violation_count, 1);

    if (number >= KEPT_VIOLATIONS)
        return;
    snprintf(shared->violations[number], VIOLATION_BYTES, "%s: %s", nic->config.pci, text);
    say("violation: ", shared->violations[number]);
}

static void report_violation(void *context, const char *text)
{
    card_violation(((struct open_card *)context)->nic, text);
}

static struct device *create_device(struct open_card *card)
{
    const struct nic_config *config = &card->nic->config;
    struct device_setup setup = {
        .card = &cards[config->card],
        .flex_profile = config->flex_profile,
        .mac = config->mac,
        .trusted = config->trusted,
        .shares_port = config->shares_port,
        .runs_end_with_ring = config->runs_end_with_ring,
        .boot_ns = config->boot_ns,
        .delays = config->delays,
        .steady = shared->settings.lock_step,
        .seed = shared->settings.seed,
        .fail_command = config->fail_command,
        .host = {card, card->bar, card->slot.reports_writes, translate, interrupt,
                 report_violation},
        .wire = wire_plug(&card->wire, shared, card->nic),
        .tally = &card->nic->tally,
    };

    return device_create(&setup, clock_ns(CLOCK_MONOTONIC));
}

struct open_card *card_open(unsigned index, const struct slot *slot)
{
    struct open_card *card = calloc(1, sizeof(*card));

    if (!card)
        return NULL;
    card->nic = &shared->nics[index];
    card->slot = *slot;
    card->bar = mmap(NULL, DEVICE_BAR_BYTES, PROT_READ | PROT_WRITE,
                     MAP_SHARED | (slot->bar_file < 0 ? MAP_ANONYMOUS : 0), slot->bar_file, 0);
    if (card->bar != MAP_FAILED) {
        card->device = create_device(card);
        if (card->device) {
            card->nic->tally.opens++;
            card->nic->failed = false;
            card->nic->holder = holder_of(slot->driver_pid, PHASE_STARTING);
            return open_cards[index] = card;
        }
        munmap(card->bar, DEVICE_BAR_BYTES);
    }
    free(card);
    return NULL;
}

bool card_reset(struct open_card *card)
{
    struct device *old = card->device;

    card->nic->tally.function_resets++;
    if (device_lacks_firmware(old))
        return true;
    device_abandon(old);
    memset(card->bar, 0, DEVICE_BAR_BYTES);
    struct device *fresh = create_device(card);

    if (!fresh)
        return false;
    device_destroy(old);
    card->device = fresh;
    card->nic->failed = false;
    card->nic->holder = holder_of(card->slot.driver_pid, PHASE_STARTING);
    vectors_drop_pending(card->slot.vectors);
    return true;
}

void card_close(unsigned index)
{
    struct open_card *card = open_cards[index];

    open_cards[index] = NULL;
    card->nic->holder = holder_of(0, PHASE_CLOSED);
    card->nic->unbound = card->nic->unbinding;
    device_destroy(card->device);
    munmap(card->bar, DEVICE_BAR_BYTES);
    free(card);
}

void cards_forget_mappings(void)
{
    for (unsigned i = 0; i < shared->nic_count; i++)
        if (open_cards[i])
            device_forget_mappings(open_cards[i]->device);
}
