/* SPDX-License-Identifier: BSD-3-Clause */
/* Which frames come in, and to which queue. rules.h has the app's own rules. */
#ifndef MLX5_STEERING_STEERING_H
#define MLX5_STEERING_STEERING_H

#include "table.h"

enum { MAX_FILTER_ADDRESSES = MAX_ADDRESSES + 2, RSS_TIRS = 6 };

/* RSS over some queues: an RQT, its TIRs, and a table that picks one of them. See rss.c. */
enum { INNER_OBJECTS = 2 * RSS_TIRS + 2, OUTER_OBJECTS = 2 * (RSS_TIRS + 1) + 5 };
struct spread {
    struct spread *next;
    uint32_t first_queue, queues; /* no queues: as the port's own table says */
    bool inner;
    uint32_t table, rqt, tirs[2][RSS_TIRS]; /* for outer headers, then inner */
    unsigned users, object_count;
    struct object *objects[OUTER_OBJECTS + INNER_OBJECTS];
};

/* A frame passes the gate, then the address filter, then the table that picks a TIR for it. */
struct steering {
    struct flow_group gate, by_address, multicast, everything;
    struct object *gate_rule, *multicast_rule, *everything_rule;
    struct filter_slot {
        uint8_t mac[SPW_MAC_LEN];
        struct object *rule;
        struct object *l2_entry;
    } slots[MAX_FILTER_ADDRESSES];
    struct spread spread;
    struct rules *rules; /* the app's, which come between the gate and the filter */
};

/* filter.c. The filter takes no frame until it has been set. */
int mlx5_create_gate(struct device *device);
int mlx5_create_filter(struct device *device);
int mlx5_set_filter(struct port *port);
int mlx5_set_gate(struct device *device, bool open);

/* rss.c. The last makes every table that names those queues name their present RQs. */
uint32_t mlx5_rss_table_max(const struct device *device);
int mlx5_create_rss(struct device *device);
int mlx5_set_rss(struct port *port);
int mlx5_follow_rxqs(struct device *device, uint32_t first, uint32_t end);

/* A spread is shared by all who take the same queues. */
int mlx5_create_queue_tir(struct device *device, uint32_t queue, uint32_t *tir,
                          struct object **object);
int mlx5_take_spread(struct device *device, uint32_t first_queue, uint32_t queues, bool inner,
                     struct spread **result);
void mlx5_release_spread(struct device *device, struct spread *spread);

/* tunnels.c. The first gives a bit for each enum flow_tunnel. */
unsigned mlx5_parsed_tunnels(const struct device *device);
int mlx5_check_inner_rss(const struct device *device);
void mlx5_log_inner_rss(const struct device *device);

/* rules.c */
extern const struct flow_driver mlx5_flows;
void mlx5_forget_queue_tir(struct device *device, uint32_t queue); /* no rule leads there */

#endif
