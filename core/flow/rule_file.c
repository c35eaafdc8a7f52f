/* SPDX-License-Identifier: BSD-3-Clause */
/* The lines of a rule file, whichever editor saved it. */
#include "flow/internal.h"

enum { MAX_FILE_MIB = 16 };

/* `text` has room for the limit and one byte more. */
static int read_file(const char *path, char *text, size_t *size)
{
    FILE *file = fopen(path, "rbe");

    *size = file ? fread(text, 1, MAX_FILE_MIB * MIB + 1, file) : 0;
    int code = errno;
    bool failed = !file || ferror(file);

    if (file)
        fclose(file);
    if (failed)
        return fail(code ? code : EIO, "--flows cannot read '%s': %s; give a file of rules", path,
                    strerror(code));
    if (*size > MAX_FILE_MIB * MIB)
        return fail(E2BIG, "%s is larger than %d MiB, the limit for a rule file; split it", path,
                    MAX_FILE_MIB);
    return 0;
}

/* Takes off a byte-order mark. Rules are ASCII, so the rest of UTF-16 need not survive. */
static size_t decode(char *text, size_t size)
{
    bool little = size >= 2 && !memcmp(text, "\xff\xfe", 2);
    size_t length = 0;

    if (size >= 3 && !memcmp(text, "\xef\xbb\xbf", 3)) {
        memmove(text, text + 3, size - 3);
        return size - 3;
    }
    if (!little && (size < 2 || memcmp(text, "\xfe\xff", 2) != 0))
        return size;
    for (size_t i = 2; i + 1 < size; i += 2) {
        unsigned unit = (unsigned)(uint8_t)text[i + little] << 8 | (uint8_t)text[i + !little];

        text[length++] = (char)(unit < 0x80 ? unit : unit == 0xa0 ? ' ' : '?');
    }
    return length;
}

static int split(const char *path, char *text, size_t size, line_handler *take)
{
    char *line = text;
    int err = 0;

    text[size] = '\0';
    for (unsigned number = 1; !err && line < text + size; number++) {
        char *end = line + strcspn(line, "\r\n");
        char *next = end + (end[0] == '\r' && end[1] == '\n' ? 2 : 1);

        if (!*end && end < text + size)
            return fail(EINVAL,
                        "%s:%u:%td: expected text, found a NUL byte; save the file as UTF-8", path,
                        number, end - line + 1);
        *end = '\0';
        line[strcspn(line, "#")] = '\0';
        err = take(path, number, line);
        line = next;
    }
    return err;
}

int flow_read_lines(const char *path, line_handler *take)
{
    char *text = malloc(MAX_FILE_MIB * MIB + 1);
    size_t size;

    if (!text)
        return fail_no_memory();
    int err = read_file(path, text, &size);
    if (!err)
        err = split(path, text, decode(text, size), take);
    free(text);
    return err;
}
