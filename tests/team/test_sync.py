from burnguard.events import Amount, Share
from burnguard.team.sync import rows


def test_checkouts_of_one_project_share_a_row_and_estimates_stay_apart():
    shares = {
        Share("/a", "codex", "m"): Amount(1, 10),
        Share("/b", "codex", "m", assumed=True): Amount(2, 20),
        Share("/b", "codex", "m", estimated=True): Amount(4, 40),
    }
    figures = {"tokens": 3, "nanos": 10, "assumed_nanos": 20, "estimated_tokens": 4, "estimated_nanos": 40}
    assert rows(shares, {"/a": "shop", "/b": "shop"}) == [{"project": "shop", "host": "codex", "model": "m", **figures}]


def test_a_row_below_zero_is_taken_from_the_others_and_odd_names_can_be_stored():
    shares = {Share(model="a\0\udc80" + "x" * 999): Amount(10, 100), Share(model="b"): Amount(-3, -30)}
    (row,) = rows(shares, {"": ""})
    assert (row["tokens"], row["nanos"], row["model"]) == (7, 70, "a?" + "x" * 253)
