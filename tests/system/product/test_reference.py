"""The check by which tools/lint refuses a public header that leaves something undocumented."""

import shutil
import sys

import pytest

from programs import ROOT, check, run

HEADER = """\
/** @file
 * A header. */
#define SPW_BARE 1
#define SPW_PRIVATE_ 1
/** An enum. */
enum spw_kind {
    SPW_GOOD, /**< A value. */
    SPW_BARE_VALUE,
    SPW_LIMIT_ = 9,
};
/** A struct. */
struct spw_thing {
    int one, two; /**< Two fields. */
    int bare_field; /* An ordinary comment. */
    int private_;
};
struct spw_bare_struct {
    int field; /**< A field. */
};
void spw_private_(void);
static inline void spw_bare_function(void) {}
/** A function.
 * @param a A parameter.
 * @return A result.
 * @not_workers */
int spw_good(int a);
/** A function.
 * @param a A parameter. */
void *spw_partial(int a, int b);
/** A callback.
 * @threads Any thread. */
typedef void spw_callback_fn(void *arg);
"""


def test_each_kind_of_gap_is_named_and_nothing_else(tmp_path):
    if not shutil.which("doxygen"):
        pytest.skip("the API reference needs Doxygen")
    (tmp_path / "a.h").write_text(HEADER)
    settings = f"INPUT={tmp_path}/a.h\nOUTPUT_DIRECTORY={tmp_path}\nGENERATE_XML=YES\n"
    check("doxygen", "-", cwd=ROOT, input=(ROOT / "tools/docs/Doxyfile").read_text() + settings)
    done = run(sys.executable, ROOT / "tools/docs/api.py", tmp_path / "xml")
    bare = ["SPW_BARE", "SPW_BARE_VALUE", "bare_field", "spw_bare_struct", "spw_bare_function"]
    assert done.returncode == 1
    assert {line.split(": ", 1)[1] for line in done.stderr.splitlines()} == {
        *(f"{name} needs a comment that starts with /**" for name in bare),
        "spw_partial needs @param b", "spw_partial needs @return",
        "spw_partial needs @threads or @not_workers", "spw_callback_fn needs @param arg"}
