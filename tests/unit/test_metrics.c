/* SPDX-License-Identifier: BSD-3-Clause */
/* An app's own metrics. */
#include "support.h"

#define CREATE(metric, ...)   \
    spw_metric_create(metric, \
                      &(struct spw_metric_config){sizeof(struct spw_metric_config), __VA_ARGS__})

enum { TURNS = 2000 };

static struct spw_metric *counter, *gauge;

static int set_up(void **state)
{
    (void)state;
    init_workers(2, "--no-pci --no-telemetry");
    return 0;
}

static void count_some(void)
{
    for (int i = 0; i < 100; i++) {
        spw_metric_count(counter, 1);
        spw_metric_count(gauge, spw_worker_self() ? -3 : 1);
    }
}

static unsigned count_a_turn(void *turns)
{
    if (*(atomic_uint *)turns == TURNS)
        return 0;
    count_some();
    ++*(atomic_uint *)turns;
    return 1;
}

static void workers_and_other_threads_lose_no_count(void **state)
{
    static atomic_uint turns[2];

    (void)state;
    assert_ok(CREATE(&counter, .name = "hits"));
    assert_ok(CREATE(&gauge, .name = "flows", .type = SPW_METRIC_GAUGE));
    for (unsigned worker = 0; worker < 2; worker++)
        assert_ok(spw_poller_add(worker, count_a_turn, &turns[worker]));
    assert_ok(spw_start());
    for (int i = 0; i < TURNS; i++)
        count_some();
    wait_until(turns[0] + turns[1] == 2 * TURNS);
    assert_int_equal(spw_metric_value(counter), 300 * TURNS);
    assert_int_equal(spw_metric_value(gauge), -500 * TURNS);
}

static void what_prometheus_would_not_take_is_refused(void **state)
{
    const char *const bad[] = {NULL, "", "Hits", "a b", "a-b", "6in4", "_a", "a{", "é"};
    const char *const of_others[] = {"total", "value", "a_total", "a_count", "a_sum", "a_bucket"};
    struct spw_metric *metric = NULL;
    char text[1026] = "";

    (void)state;
    for (size_t i = 0; i < sizeof(bad) / sizeof(*bad); i++) {
        assert_refused(CREATE(&metric, .name = bad[i]), EINVAL, "a metric cannot be named");
        assert_refused(CREATE(&metric, .name = "a", .labels = {{bad[i], "x"}}), EINVAL,
                       "a label cannot be named");
    }
    for (size_t i = 0; i < sizeof(of_others) / sizeof(*of_others); i++)
        assert_refused(CREATE(&metric, .name = of_others[i], .type = SPW_METRIC_GAUGE), EINVAL,
                       "means something else");
    assert_refused(CREATE(&metric, .name = "hits_total"), EINVAL, "leave that out");
    assert_refused(CREATE(&metric, .name = "a", .type = 2), EINVAL, "no type");
    assert_refused(CREATE(&metric, .name = "a", .help = "\xff"), EINVAL, "UTF-8");
    assert_refused(CREATE(&metric, .name = "a", .labels = {{"b", "\xff"}}), EINVAL, "UTF-8");
    assert_refused(CREATE(&metric, .name = "a", .labels = {{"b", NULL}}), EINVAL, "that value");
    assert_refused(CREATE(&metric, .name = "a", .labels = {{"le", "1"}}), EINVAL, "for itself");
    assert_refused(CREATE(&metric, .name = "a", .labels = {{"b", ""}, {"b", ""}}), EINVAL, "twice");
    memset(text, 'a', 1025);
    assert_refused(CREATE(&metric, .name = "a", .help = text), EINVAL, "1024 bytes");
    text[129] = '\0';
    assert_refused(CREATE(&metric, .name = text), EINVAL, "up to 128");
    assert_refused(CREATE(&metric, .name = "a", .labels = {{"b", text}}), EINVAL, "128 bytes");
    assert_refused(CREATE(NULL, .name = "a"), EINVAL, "NULL");
    assert_refused(spw_metric_create(&metric, NULL), EINVAL, "cannot be named");
    assert_null(metric);
    assert_ok(CREATE(&metric, .name = text + 1, .labels = {{text + 1, text + 1}}));
}

static void metrics_of_one_name_differ_only_in_values(void **state)
{
    struct spw_metric *first, *other;

    (void)state;
    assert_ok(CREATE(&first, .name = "a", .help = "A.", .labels = {{"x", "1"}, {"y", "2"}}));
    assert_ok(CREATE(&other, .name = "a", .labels = {{"x", "1\",y=\"2"}, {"y", ""}}));
    assert_ok(CREATE(&other, .name = "a", .labels = {{"x", "1"}, {"y", "2\",y=\""}}));
    assert_refused(CREATE(&other, .name = "a", .labels = {{"x", "1"}, {"y", "2"}}), EEXIST,
                   "'a{x=\"1\",y=\"2\"}' already");
    assert_refused(CREATE(&other, .name = "a", .labels = {{"y", "2"}, {"x", "1"}}), EINVAL,
                   "another order");
    assert_refused(CREATE(&other, .name = "a", .labels = {{"x", "1"}}), EINVAL, "other labels");
    assert_refused(CREATE(&other, .name = "a", .help = "B."), EINVAL, "other help");
    assert_refused(CREATE(&other, .name = "a", .type = SPW_METRIC_GAUGE), EINVAL, "another type");

    spw_metric_count(first, 5);
    assert_int_equal(spw_metric_value(other), 0);
    assert_ok(spw_metric_destroy(first));
    assert_ok(spw_metric_destroy(NULL));
    assert_ok(CREATE(&first, .name = "a", .labels = {{"x", "1"}, {"y", "2"}}));
    assert_int_equal(spw_metric_value(first), 0);

    assert_ok(spw_cleanup());
    assert_refused(CREATE(&first, .name = "a"), EINVAL, "spw_init()");
    set_up(state);
    assert_ok(CREATE(&first, .name = "a"));
}

static int64_t give_five(void *unused)
{
    (void)unused;
    return 5;
}

static void an_app_that_never_starts_its_workers_reports_its_functions_too(void **state)
{
    char path[] = "/tmp/spinwire-metrics-XXXXXX", options[128], text[1 << 14] = "";
    const int file = mkstemp(path);

    (void)state;
    snprintf(options, sizeof(options), "--no-threads --vdev net_null0 --stats-json %s", path);
    assert_ok(init_with(options, NULL));
    assert_ok(CREATE(&counter, .name = "hits", .fn = give_five));
    spw_metric_count(counter, 2);
    assert_ok(spw_port_open(0, NULL));
    struct spw_packet *packet = spw_packet_alloc(port_info(0).pool);

    memset(spw_packet_append(packet, 60), 0, 60);
    assert_int_equal(spw_tx_burst(spw_port_txq(0, 0), &packet, 1), 1);
    assert_ok(spw_cleanup());
    FILE *report = fopen(path, "r");

    assert_true(fread(text, 1, sizeof(text) - 1, report));
    fclose(report);
    close(file);
    unlink(path);
    assert_non_null(strstr(text, "\"hits\": 7"));
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, clean_up)
    const struct CMUnitTest tests[] = {
        TEST(workers_and_other_threads_lose_no_count),
        TEST(what_prometheus_would_not_take_is_refused),
        TEST(metrics_of_one_name_differ_only_in_values),
        cmocka_unit_test(an_app_that_never_starts_its_workers_reports_its_functions_too),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
