/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What goes into DPDK's folder of drivers. Every DPDK program loads all of that folder, and does
 * not start if one file fails. So this needs nothing but DPDK, and loads the driver, with the
 * libraries that it brings, only for a program that names one of its devices.
 */
#include <dlfcn.h>
#include <errno.h>
#include <rte_log.h>

#include "vdev.h"

static const struct rte_vdev_driver *driver;

/* The bus probes one device at a time. It asks this driver, as the first of its name. */
static int probe_device(struct rte_vdev_device *vdev)
{
    if (!driver) {
        void *library = dlopen(DRIVER_PATH, RTLD_NOW);

        driver = library ? dlsym(library, "spinwire_vdev_driver") : NULL;
    }
    if (driver)
        return driver->probe(vdev);
    rte_log(RTE_LOG_ERR, RTE_LOGTYPE_EAL, "%s: %s; install Spinwire's DPDK driver again\n",
            rte_vdev_device_name(vdev), dlerror());
    return -ENOENT;
}

static int remove_device(struct rte_vdev_device *vdev)
{
    return driver->remove(vdev);
}

static int map(struct rte_vdev_device *vdev, void *address, uint64_t iova, size_t size)
{
    return driver->dma_map(vdev, address, iova, size);
}

static int unmap(struct rte_vdev_device *vdev, void *address, uint64_t iova, size_t size)
{
    return driver->dma_unmap(vdev, address, iova, size);
}

static struct rte_vdev_driver loader = {
    .probe = probe_device,
    .remove = remove_device,
    .dma_map = map,
    .dma_unmap = unmap,
};

RTE_PMD_REGISTER_VDEV(net_spinwire, loader);
