/* SPDX-License-Identifier: BSD-3-Clause */
#include "pci.h"

#include <ctype.h>
#include <dirent.h>
#include <glob.h>
#include <limits.h>
#include <linux/capability.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "error.h"
#include "text.h"
#include "util.h"

#define DEVICE_FILE "/sys/bus/pci/devices/%s/%s"
enum { CLASS_NETWORK = 0x02, NAME_LEN = 64, MAX_GROUP_MEMBERS = 256 };

/* Reads 1 to `digits` hex digits and the character that must follow them. */
static bool scan_hex(const char **text, size_t digits, char after, unsigned *value)
{
    size_t count = 0;

    while (isxdigit((unsigned char)(*text)[count]))
        count++;
    if (!count || count > digits || (*text)[count] != after)
        return false;
    *value = (unsigned)strtoul(*text, NULL, 16);
    *text += count + 1;
    return true;
}

bool pci_parse_address(const char *text, char address[PCI_ADDRESS_LEN])
{
    unsigned domain = 0, bus, slot, function;

    if (strchr(text, ':') != strrchr(text, ':') && !scan_hex(&text, 8, ':', &domain))
        return false;
    if (!scan_hex(&text, 2, ':', &bus) || !scan_hex(&text, 2, '.', &slot) ||
        !scan_hex(&text, 1, '\0', &function) || slot > 0x1f || function > 7)
        return false;
    snprintf(address, PCI_ADDRESS_LEN, "%04x:%02x:%02x.%x", domain, bus & 0xff, slot, function);
    return true;
}

int pci_describe(const char *address, struct pci_device *device)
{
    long vendor, id = 0, class = 0, node = -1;

    if (!read_integer(&vendor, DEVICE_FILE, address, "vendor"))
        return fail(
            ENODEV,
            "there is no PCI device %s; find a ConnectX with \"lspci -D -d 15b3:\", or with "
            "no card run under: spinwire-sim --nic %s -- COMMAND",
            address, address);
    read_integer(&id, DEVICE_FILE, address, "device");
    read_integer(&class, DEVICE_FILE, address, "class");
    read_integer(&node, DEVICE_FILE, address, "numa_node");
    *device = (struct pci_device){.vendor = (uint16_t)vendor,
                                  .id = (uint16_t)id,
                                  .is_network = class >> 16 == CLASS_NETWORK,
                                  .numa_node = (int)node};
    return 0;
}

static size_t list_addresses(const char *path, char (*addresses)[PCI_ADDRESS_LEN], size_t room)
{
    DIR *directory = opendir(path);
    size_t count = 0;

    if (!directory)
        return 0;
    for (const struct dirent *entry; count < room && (entry = readdir(directory));)
        count += pci_parse_address(entry->d_name, addresses[count]);
    closedir(directory);
    return count;
}

size_t pci_list_bound(const char *kernel_driver, char (*addresses)[PCI_ADDRESS_LEN], size_t room)
{
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "/sys/bus/pci/drivers/%s", kernel_driver);
    return list_addresses(path, addresses, room);
}

/* The last part of where one of the device's links leads; empty if it has no such link. */
static void read_link_name(const char *address, const char *link, char name[NAME_LEN])
{
    char path[PATH_MAX], target[PATH_MAX] = "";

    snprintf(path, sizeof(path), DEVICE_FILE, address, link);
    const char *slash =
        readlink(path, target, sizeof(target) - 1) > 0 ? strrchr(target, '/') : NULL;
    snprintf(name, NAME_LEN, "%.*s", NAME_LEN - 1, slash ? slash + 1 : target);
}

int pci_iommu_group(const char *address)
{
    char name[NAME_LEN];
    uint64_t group;

    read_link_name(address, "iommu_group", name);
    return parse_number(name, 0, INT_MAX, &group) ? (int)group : -1;
}

/* VFIO hands out whole groups, so no member may be with a driver that does DMA. */
static int check_group_members(const char *address, int group)
{
    char path[PATH_MAX], members[MAX_GROUP_MEMBERS][PCI_ADDRESS_LEN], list[ERROR_MAX / 2] = "";
    const char *culprit = NULL;

    snprintf(path, sizeof(path), "/sys/kernel/iommu_groups/%d/devices", group);
    size_t count = list_addresses(path, members, ARRAY_SIZE(members));
    for (size_t i = 0; i < count; i++) {
        char driver[NAME_LEN];

        read_link_name(members[i], "driver", driver);
        append_text(list, sizeof(list), "%s%s (%s)", i ? ", " : "", members[i],
                    *driver ? driver : "no driver");
        if (*driver && !strstr(driver, "vfio") && strcmp(driver, "pci-stub") != 0 &&
            strcmp(driver, "pcieport") != 0)
            culprit = members[i];
    }
    if (culprit)
        return fail(EBUSY, "%s shares IOMMU group %d, which has %s; bind %s to vfio-pci as well",
                    address, group, list, culprit);
    return 0;
}

static int check_device_node(const char *address, const char *node)
{
    if (!access(node, R_OK | W_OK))
        return 0;
    if (errno == ENOENT)
        return fail(ENODEV,
                    "%s needs %s, which is missing; run \"modprobe vfio-pci\" with the IOMMU on "
                    "(noiommu mode will not do), or pass that file into the container",
                    address, node);
    return fail(EACCES, "%s needs %s, which this user may not open; run: sudo chown $USER %s",
                address, node, node);
}

int pci_check_vfio(const char *address)
{
    int group = pci_iommu_group(address);
    char driver[NAME_LEN], node[NAME_LEN];

    if (group < 0)
        return fail(ENODEV,
                    "%s is behind no IOMMU; turn on VT-d or AMD-Vi in the firmware, and boot with "
                    "intel_iommu=on or amd_iommu=on",
                    address);
    read_link_name(address, "driver", driver);
    if (!strstr(driver, "vfio"))
        return fail(ENODEV,
                    "%s is bound to %s, not vfio-pci; if the host can do without it, run: sudo "
                    "driverctl set-override %s vfio-pci",
                    address, *driver ? driver : "no driver", address);
    snprintf(node, sizeof(node), "/dev/vfio/%d", group);
    int err = check_group_members(address, group);
    if (!err)
        err = check_device_node(address, "/dev/vfio/vfio");
    return err ? err : check_device_node(address, node);
}

static bool may_lock_any_amount(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

    return !syscall(SYS_capget, &header, sets) && sets[0].effective & 1U << CAP_IPC_LOCK;
}

int pci_check_memlock(size_t bytes)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_MEMLOCK, &limit) || limit.rlim_cur >= bytes || may_lock_any_amount())
        return 0;
    return fail(ENOMEM,
                "the cards need %zu MiB of locked memory, but the limit is %zu KiB; raise it with "
                "\"ulimit -l unlimited\", with LimitMEMLOCK=infinity under systemd, or give a "
                "container IPC_LOCK",
                round_up(bytes, MIB) / MIB, (size_t)limit.rlim_cur / 1024);
}

int pci_find_holder(const char *address)
{
    char wanted[NAME_LEN];
    glob_t descriptors;
    int holder = 0;

    snprintf(wanted, sizeof(wanted), "/dev/vfio/%d", pci_iommu_group(address));
    if (glob("/proc/[0-9]*/fd/*", GLOB_NOSORT, NULL, &descriptors))
        return 0;
    for (size_t i = 0; !holder && i < descriptors.gl_pathc; i++) {
        char target[NAME_LEN] = "";

        if (readlink(descriptors.gl_pathv[i], target, sizeof(target) - 1) > 0 &&
            !strcmp(target, wanted))
            holder = (int)strtol(descriptors.gl_pathv[i] + strlen("/proc/"), NULL, 10);
    }
    globfree(&descriptors);
    return holder;
}
