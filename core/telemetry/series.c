/* SPDX-License-Identifier: BSD-3-Clause */
#include "series.h"

#include "base/error.h"
#include "base/util.h"

enum { MAX_HELP_LEN = 1024 };

bool is_utf8(const char *text)
{
    json_t *value = json_string(text);
    const bool is = value;

    json_decref(value);
    return is;
}

static int check_word(const char *what, const char *word)
{
    const size_t len = word ? strspn(word, "abcdefghijklmnopqrstuvwxyz0123456789_") : 0;

    if (len && *word >= 'a' && !word[len] && len <= MAX_NAME_LEN)
        return 0;
    return fail(EINVAL,
                "a %s cannot be named '%.64s'; give up to %d lower-case letters, digits and "
                "underscores, with a letter first",
                what, word ? word : "", MAX_NAME_LEN);
}

static bool is_among(const char *word, const char *const *words)
{
    while (*words && strcmp(word, *words) != 0)
        words++;
    return *words;
}

/* A gauge keeps its ending in Prometheus, where some endings stand for other types. */
static int check_name(const char *name, bool is_gauge)
{
    static const char *const of_others[] = {"total", "count", "sum", "bucket", NULL};
    const int err = check_word("metric", name);

    if (err)
        return err;
    const char *last = strrchr(name, '_') ? strrchr(name, '_') + 1 : name;
    if (!is_gauge && !strcmp(last, "total"))
        return fail(EINVAL, "the counter '%s' gets the ending _total by itself; leave that out",
                    name);
    if (is_gauge && (is_among(last, of_others) || !strcmp(name, "value")))
        return fail(EINVAL,
                    "in Prometheus, a name that ends in '%s' means something else; give the gauge "
                    "'%s' another, such as the plural of what it counts",
                    last, name);
    return 0;
}

static int add_label(json_t *labels, const struct spw_label *label)
{
    static const char *const reserved[] = {"le", "quantile", NULL};
    const int err = check_word("label", label->name);

    if (err)
        return err;
    if (is_among(label->name, reserved))
        return fail(EINVAL, "Prometheus keeps the label '%s' for itself; choose another name",
                    label->name);
    if (json_object_get(labels, label->name))
        return fail(EINVAL, "the label '%s' is given twice; give it once", label->name);
    if (!label->value || strlen(label->value) > MAX_NAME_LEN || !is_utf8(label->value))
        return fail(EINVAL, "the label '%s' cannot have that value; give up to %d bytes of UTF-8",
                    label->name, MAX_NAME_LEN);
    return json_object_set_new(labels, label->name, json_string(label->value)) ? fail_no_memory()
                                                                               : 0;
}

int series_describe(const struct spw_metric_config *config, json_t **series)
{
    const bool is_gauge = config->type == SPW_METRIC_GAUGE;
    const char *help = config->help ? config->help : "";
    int err = check_name(config->name, is_gauge);

    if (err)
        return err;
    if (strlen(help) > MAX_HELP_LEN || !is_utf8(help))
        return fail(EINVAL, "the metric '%s' cannot have that help; give up to %d bytes of UTF-8",
                    config->name, MAX_HELP_LEN);
    *series = json_pack("{ss,ss,ss,s{}}", "name", config->name, "type",
                        is_gauge ? "gauge" : "counter", "help", help, "labels");
    err = *series ? 0 : fail_no_memory();
    for (size_t i = 0; !err && i < SPW_MAX_LABELS; i++)
        if (config->labels[i].name || config->labels[i].value)
            err = add_label(json_object_get(*series, "labels"), &config->labels[i]);
    if (err)
        json_decref(*series);
    return err;
}

static const char *text_in(const json_t *series, const char *key)
{
    return json_string_value(json_object_get(series, key));
}

char *series_key(json_t *series)
{
    json_t *labels = json_object_get(series, "labels"), *value;
    const char *label;
    char *key = NULL, before = '{';
    size_t size;
    FILE *out = open_memstream(&key, &size);

    if (!out)
        return NULL;
    fputs(text_in(series, "name"), out);
    json_object_foreach(labels, label, value)
    {
        fprintf(out, "%c%s=", before, label);
        json_dumpf(value, out, JSON_ENCODE_ANY);
        before = ',';
    }
    fputs(before == ',' ? "}" : "", out);
    fclose(out);
    return key;
}

static bool have_same_labels(json_t *first, json_t *second)
{
    void *one = json_object_iter(first), *other = json_object_iter(second);

    while (one && other && !strcmp(json_object_iter_key(one), json_object_iter_key(other))) {
        one = json_object_iter_next(first, one);
        other = json_object_iter_next(second, other);
    }
    return !one && !other;
}

int series_agree(json_t *series, json_t *other)
{
    const char *name = text_in(series, "name");

    if (strcmp(name, text_in(other, "name")) != 0)
        return 0;
    if (!*text_in(series, "help"))
        json_object_set_new(series, "help", json_string(text_in(other, "help")));
    const char *difference =
        strcmp(text_in(series, "type"), text_in(other, "type")) != 0   ? "another type"
        : strcmp(text_in(series, "help"), text_in(other, "help")) != 0 ? "other help"
        : !have_same_labels(json_object_get(series, "labels"), json_object_get(other, "labels"))
            ? "other labels, or another order of them"
            : NULL;

    return difference ? fail(EINVAL,
                             "there is a metric '%s' with %s; make the two differ only in their "
                             "labels' values, or choose another name",
                             name, difference)
                      : 0;
}
