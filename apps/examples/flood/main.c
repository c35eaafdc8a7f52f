/* SPDX-License-Identifier: BSD-3-Clause */
#include <errno.h>
#include <stdio.h>

#include <spinwire/spinwire.h>

#include "flood.h"

int main(int argc, char **argv)
{
    int err = spw_init(&argc, &argv, NULL);

    if (err == -ECANCELED) /* --help or --version */
        return puts(spw_error()) == EOF;
    bool failed = err || flood_set_up() || spw_run();
    if (spw_cleanup() || failed) {
        fprintf(stderr, "%s\n", spw_error());
        return 1;
    }
    return 0;
}
