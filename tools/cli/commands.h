/* SPDX-License-Identifier: BSD-3-Clause */
/* The subcommands. Each is called like main(), with its own name in argv[0]. */
#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H

int selftest_main(int argc, char **argv);

#endif
