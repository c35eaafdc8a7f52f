/* SPDX-License-Identifier: BSD-3-Clause */
/* What the host says of a PCI function, and whether VFIO will let us have it. It only reads. */
#ifndef CORE_PCI_H
#define CORE_PCI_H

#include <spinwire/base.h>

enum { PCI_ADDRESS_LEN = 20 };

struct pci_device {
    uint16_t vendor;
    uint16_t id;
    bool is_network;
    int numa_node; /* negative if the host does not say */
};

/* Turns "[domain:]bus:device.function" into the spelling that sysfs has. */
bool pci_parse_address(const char *text, char address[PCI_ADDRESS_LEN]);

int pci_describe(const char *address, struct pci_device *device);

/* The functions that a kernel driver has; returns how many were written. */
size_t pci_list_bound(const char *kernel_driver, char (*addresses)[PCI_ADDRESS_LEN], size_t room);

/* The function's IOMMU group, or -1. */
int pci_iommu_group(const char *address);

/* Checks the binding, the IOMMU group and the permissions, each with its own remedy. */
int pci_check_vfio(const char *address);

/* Checks that the process may pin that much memory for DMA. */
int pci_check_memlock(size_t bytes);

/* The id of a process that has the function's group open, or 0 if none can be seen. */
int pci_find_holder(const char *address);

#endif
