import msgspec

from burnguard.policy import Budget, Policy
from burnguard.policy.stored import pack, take_private, unpack, unpack_as_it_applied


def test_a_command_changes_neither_the_stored_policy_nor_its_digest():
    budget = Budget(day_usd=5)
    assert pack(Policy(budget=budget, on_stop="curl token")) == pack(Policy(budget=budget)) != pack(Policy())
    assert unpack(pack(Policy(budget=budget, on_stop="curl token"))[1]) == Policy(budget=budget)


def test_every_private_key_is_taken_out():
    keys = {"onStop": "a", "onWarn": None, "team": {"database": "b", "name": "c"}, "mode": "shadow"}
    assert take_private(keys) == {"onStop": "a", "team.database": "b"}
    assert keys == {"team": {"name": "c"}, "mode": "shadow"}


def test_a_level_that_a_stored_policy_lacks_was_off_then_and_has_its_default_today():
    keys = msgspec.to_builtins(Policy())
    del keys["thresholds"]["localCompute"], keys["thresholds"]["fanout"]["stop"]
    data = msgspec.msgpack.encode(keys)
    then = unpack_as_it_applied(data).thresholds
    assert (then.fanout.stop, then.fanout.warn, then.local_compute.warn_concurrent) == (None, 24, None)
    assert unpack(data) == Policy()
