from tests import needs_posix


def test_each_listed_test_exists():
    for name in " ".join(needs_posix.TESTS.values()).split():
        file, _, test = f"tests/{name}".partition("::")
        assert not test or test in needs_posix.functions_in(file), name
        assert needs_posix.functions_in(file), name


def test_a_call_is_found_through_a_helper_and_only_there(tmp_path):
    file = tmp_path / "test_some.py"
    file.write_text("def split():\n os." + "fork()\ndef test_one():\n split()\ndef test_other():\n pass\n")
    assert [bool(needs_posix.reason(file, test)) for test in ("test_one", "test_other")] == [True, False]
