import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from burnguard.policy import Budget, Policy, Price
from burnguard.policy.parse import PolicyError, parse
from burnguard.reports.policy import values


@pytest.mark.parametrize(
    "written", ["5000000000", "5e9", '"5B"', '"5 b"', '"5,000,000,000"', '"5_000M"', "5000000000.0"]
)
def test_numbers_as_people_write_them(written):
    assert parse(b'{"budget": {"dayTokens": %s}}' % written.encode(), "f").budget.day_tokens == 5 * 10**9


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_people_save_them(encoding):
    assert parse('{\r\n\t"mode": "Enforce"\r\n}\r\n'.encode(encoding), "f").mode == "enforce"


@pytest.mark.parametrize(
    "written",
    [
        '{"budget": {"dayUsd": 5,}, "onStop": "a # b // c",}',
        '// mine\r\n{"budget": /* a "cap" */ {"dayUsd": 5}, # it\'s low\r\n"onStop": "a # b // c"} // end',
        '{"Budget": {"dayUSD": 5}, "on_stop": "a # b // c"}',
        "{BUDGET: {'day-usd': '$5'}, ON_STOP: 'a # b // c'}",
        '{"budget": {"day usd": 5.}, "onStop": "a # b // c"} // caf\udce9',
    ],
)
def test_a_policy_as_people_write_it(written):
    policy = parse(written.encode(errors="surrogateescape"), "f")
    assert policy == Policy(budget=Budget(day_usd=5), on_stop="a # b // c")


def test_the_names_of_models_keep_their_spelling():
    written = b'{"prices": {"A_b": {"Input": 1, "output": 2, "cache_write_1h": 3}, "ab": {"input": 4, "output": 5}}}'
    assert parse(written, "f").prices == {"A_b": Price(1, 2, cache_write1h=3), "ab": Price(4, 5)}


@given(st.text(alphabet="{}[],:\"'/*#\\\n a1", max_size=30))
def test_any_text_gives_a_policy_or_an_error_that_names_a_line(text):
    try:
        parse(f'{{"guards": {text}}}'.encode(), "f")
    except PolicyError as error:
        assert str(error).startswith("f: line ")


def test_a_section_keeps_the_defaults_of_what_it_leaves_out():
    rate = parse(b'{"thresholds": {"spawnRate": {"warn": null}}}', "f").thresholds.spawn_rate
    assert (rate.warn, rate.stop, rate.window_active_minutes) == (None, 16, 15)


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ('{"thresholds": {\n"fanouts": {}}}', "line 2: thresholds.fanouts: unknown key; did you mean 'fanout'?"),
        ('{"zzz": 1}', "use one of mode, failureMode"),
        ('{"mode": "enforcing"}', "did you mean 'enforce'?"),
        ('{"thresholds": {"depth": {"stop": 0}}}', "thresholds.depth.stop: it must be a whole number >= 1"),
        ('{"thresholds": {"depth": {"stop": true}}}', "stop: it must be a whole number or null, not true or false"),
        ('{"budget": {"dayUsd": "1,5"}}', "budget.dayUsd"),
        ('{"budget": {"dayUsd": NaN}}', "budget.dayUsd"),
        ('{"guards": {"mode": "off",\n"rulebooks": ["a", // [\n5]},\n"mode": 1}', "line 3: guards.rulebooks[1]"),
        ('{"guards": {"mode": "off"},\n# "mode"\n"mode": 1}', "line 3: mode"),
        ('{\n"mode": "shadow"\n"budget": {}}', "line 3, column 1: '\"' is not expected here; is a comma"),
        ('{"budget": {"dayUsd": $5}}', "line 1, column 23: '$' is not expected here"),
        ('{"mode": \u201cshadow\u201d}', "straight quote"),
        ('{"mode": "shadow,\n}', "line 1, column 18: a closing quote is missing"),
        ('{"budget": {', "ends too soon"),
        ('{"mode": "shadow", "Mode": "enforce"}', "set twice"),
        ('{"prices": {"m": {"input": 1, "input": 2, "output": 3}}}', "prices.m.input: this key is set twice"),
        ("[]", "must be keys"),
        ("", "empty"),
        pytest.param("[" * 200_000, "nested too deeply", id="nested"),
        pytest.param("//\n" + "[" * 2000, "nested too deeply", id="nested, with a comment"),
        pytest.param("{} //" + " " * 300_000, "must be plain JSON", id="large, with a comment"),
        pytest.param(" " * 2_000_000, "at most 1,048,576 bytes", id="huge"),
    ],
)
def test_errors_name_the_file_the_field_and_the_reason(written, cause):
    with pytest.raises(PolicyError, match=r"^my\.json: ") as error:
        parse(written.encode(), "my.json")
    assert cause in str(error.value)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
)


@given(st.sampled_from(sorted(values(Policy()))), JSON)
def test_any_value_gives_a_policy_or_an_error_that_names_its_key(key, value):
    for part in reversed(key.split(".")):
        value = {part: value}
    try:
        parse(json.dumps(value).encode(), "f")
    except PolicyError as error:
        assert key.split(".")[-1] in str(error)
