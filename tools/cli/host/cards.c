/* SPDX-License-Identifier: BSD-3-Clause */
#include "cards.h"

#include <limits.h>

#include "host.h"
#include "sysfs.h"

void cards_add_all(struct cards *cards)
{
    MATCHES(functions, "/sys/bus/pci/devices/*");

    for (size_t i = 0; i < functions.gl_pathc; i++)
        if (!cards_add(cards, match_name(&functions, i)) &&
            !cards->items[cards->count - 1].device.driver)
            cards->count--;
}

static bool address_of_interface(const char *name, char address[PCI_ADDRESS_LEN])
{
    char link[PATH_MAX], target[PATH_MAX];

    snprintf(link, sizeof(link), "/sys/class/net/%s/device", name);
    return !strchr(name, '/') && realpath(link, target) &&
           pci_parse_address(strrchr(target, '/') + 1, address);
}

int cards_add(struct cards *cards, const char *name)
{
    struct card card;

    if (!pci_parse_address(name, card.address) && !address_of_interface(name, card.address))
        return fail(
            EINVAL,
            "'%s' is not a PCI address or a card's interface; \"spinwire devices\" lists both",
            name);
    int err = pci_describe(card.address, &card.device);
    if (err)
        return err;
    for (size_t i = 0; i < cards->count; i++)
        if (!strcmp(cards->items[i].address, card.address))
            return fail(EINVAL, "%s is given twice; give it once", card.address);
    if (cards->count == MAX_CARDS)
        return fail(E2BIG, "there are more than %d cards; give fewer", MAX_CARDS);
    cards->items[cards->count++] = card;
    return 0;
}

int card_node(const struct card *card)
{
    return card->device.numa_node < 0 ? 0 : card->device.numa_node;
}

const char *card_model(const struct card *card)
{
    static const struct {
        uint16_t id;
        const char *name;
    } models[] = {
        {0x1013, "ConnectX-4"},       {0x1014, "ConnectX-4 VF"},    {0x1015, "ConnectX-4 Lx"},
        {0x1016, "ConnectX-4 Lx VF"}, {0x1017, "ConnectX-5"},       {0x1018, "ConnectX-5 VF"},
        {0x1019, "ConnectX-5 Ex"},    {0x101a, "ConnectX-5 Ex VF"}, {0x101b, "ConnectX-6"},
        {0x101c, "ConnectX-6 VF"},    {0x101d, "ConnectX-6 Dx"},    {0x101e, "ConnectX VF"},
        {0x101f, "ConnectX-6 Lx"},    {0x1021, "ConnectX-7"},       {0x1023, "ConnectX-8"},
        {0xa2d2, "BlueField"},        {0xa2d3, "BlueField VF"},     {0xa2d6, "BlueField-2"},
        {0xa2dc, "BlueField-3"},      {0xa2df, "BlueField-4"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(models); i++)
        if (models[i].id == card->device.id)
            return models[i].name;
    return "ConnectX";
}

bool card_is_infiniband(const struct card *card)
{
    MATCHES(layers, PCI_FILE, card->address, "infiniband/*/ports/1/link_layer");
    char layer[32];

    if (layers.gl_pathc && read_line(layer, sizeof(layer), "%s", layers.gl_pathv[0]))
        return !strcmp(layer, "InfiniBand");
    return card->device.is_infiniband;
}
