/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The argument of -a or --vdev, as a PCI address and as each driver's keys. A probe opens nothing,
 * so no input reaches a device or a file.
 */
#include "fuzz.h"

#include "base/log.h"
#include "host/pci.h"
#include "port/port.h"

static void probe(const struct driver *driver, const char *text)
{
    static struct port port;
    char address[PCI_ADDRESS_LEN], again[PCI_ADDRESS_LEN], unused[64];

    port.settings = NULL;
    forget_error();
    if (devargs_parse(&port.args, text)) {
        require(*spw_error());
        return;
    }
    if (pci_parse_address(port.args.device, address))
        require(pci_parse_address(address, again) && !strcmp(address, again));
    require(!driver->probe(&port) || *spw_error());
    devargs_unused(&port.args, unused, sizeof(unused));
    if (port.settings && driver->unprobe)
        driver->unprobe(&port);
    devargs_free(&port.args);
    free(port.settings);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = text_of(data, size);

    log_reset(say_nothing);
    for (const struct driver *const *driver = drivers; *driver; driver++)
        if (!(*driver)->missing)
            probe(*driver, text);
    free(text);
    return 0;
}
