/* SPDX-License-Identifier: BSD-3-Clause */
/* The header, with its inline calls, compiles and links as C++. */
#include <spinwire/ring.h>

int main()
{
    spw_ring_config config = {};
    spw_ring *ring = nullptr;
    const char *words[] = {"first", "second"};
    bool good = true;

    config.size = sizeof(config);
    config.single_producer = config.single_consumer = true;
    if (spw_ring_create(&ring, &config))
        return 1;
    for (const char *word : words)
        good = good && spw_ring_push(ring, &word);
    for (const char *word : words) {
        const char *popped = nullptr;

        good = good && spw_ring_pop(ring, &popped) && popped == word;
    }
    spw_ring_destroy(ring);
    return good ? 0 : 1;
}
