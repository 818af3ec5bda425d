"""A command that checks before it deletes is not judged as if it did not. The commands are only judged."""

import pytest

CAREFUL = [
    'OUT=""; if [ -n "$OUT" ]; then echo; rm -rf "$OUT"/*; fi',
    '[ -d "$OUT" ] && cd . && rm -rf "$OUT"/*',
    '[[ -n $OUT ]] && rm -rf "$OUT"/*',
    '[ -z "${OUT:-}" ] && { echo none; exit 1; }; rm -rf "$OUT"/*',
    'test "$OUT" || exit; rm -rf "$OUT"/*',
    'die() { echo; exit 1; }; [ -n "$OUT" ] || die; rm -rf "$OUT"/*',
    'if [ -z "$A" ] || [ -z "$B" ]; then echo usage; exit 2; fi; rm -rf "$A"/* "$B"/*',
    'if [ ! -d "$OUT" ]; then echo none; else rm -rf "$OUT"/*; fi',
    'OUT=""; while getopts o: f; do case $f in o) OUT=$OPTARG;; esac; done; rm -rf "$OUT"/*',
    "clean() { rm -rf ./*; }; cd dist && clean",
    'for f in *; do [ "$f" = old ] && rm -rf "$f"; done',
    'for f in *; do case $f in *.tmp) rm -f "$f";; esac; done',
    'drop() { rm -f "$PWD/$1"; }; for f in *; do case $f in old) drop $f;; esac; done',
    'for f in ./*; do if [ -L "$f" ]; then rm "$f"; fi; done',
]
CARELESS = [
    '[ -n "$OUT" ] && echo set; rm -rf "$OUT"/*',
    '[ -n "$OUT" ] && echo set || rm -rf "$OUT"/*',
    '[ -z "$OUT" ] && echo none; rm -rf "$OUT"/*',
    '[ -z "$OUT" ] && (exit 1); rm -rf "$OUT"/*',
    '[ -z "$OUT" ] && { make || exit 1; }; rm -rf "$OUT"/*',
    '[ -n $OUT ] && rm -rf "$OUT"/*',
    '[ -n "$OUT" ] && exit; rm -rf "$OUT"/*',
    '[ -n "$OTHER" ] && rm -rf "$OUT"/*',
    'if [ -n "$OUT" ]; then echo; else rm -rf "$OUT"/*; fi',
    'if [ -z "$A" ] && [ -z "$OUT" ]; then exit; fi; rm -rf "$OUT"/*',
    '[ -n "$FORCE" ] && rm -rf ~',
    "clean() { rm -rf ./*; }; clean",
    "clean() { rm -rf .git; }",
    'for f in *; do rm -rf "$f"; done',
    'for f in ~/*; do [ -e "$f" ] && rm -rf "$f"; done',
    'for f in .*; do [ -e "$f" ] && rm -rf "$f"; done',
    'shopt -s dotglob; for f in *; do [ -e "$f" ] && rm -rf "$f"; done',
    'for f in *; do [ -e "$f" ]; done; rm -rf *',
]


@pytest.mark.parametrize("text", CAREFUL)
def test_a_careful_script_passes_and_what_it_may_take_is_saved(world, text):
    world.put("tidy.sh", text)
    for command in (text, "bash tidy.sh"):
        judged = world.judge(command)
        assert judged.rulings == () and judged.touched.stakes


@pytest.mark.parametrize("text", CARELESS)
def test_a_test_that_does_not_protect_the_delete_changes_nothing(world, text):
    assert "deny" in [ruling.answer for ruling in world.judge(text).rulings]


def test_a_secret_that_is_tested_for_is_still_a_secret(world):
    assert world.rules('[ -n "$API_KEY" ] && echo "$API_KEY"') == ["secrets.variable"]
    assert world.rules('[ -n "$TEST_DATABASE_URL" ] && psql "$TEST_DATABASE_URL" -c "truncate a"') == []
