"""The vendors' real SDKs call their paid paths through the proxy. The server is scripted."""

import json
import random
import struct
import subprocess
from contextlib import suppress
from pathlib import Path

from burnguard.breaker.pieces import Machine
from burnguard.gateway import Gateway
from burnguard.usage.aws_events import AwsEventDecoder
from tests.helpers import box_env, burn_json, write_policy
from tests.proxy import rig, vendors
from tests.real.programs import pip

SDKS = ("openai[realtime]==3.77.0", "anthropic[bedrock,vertex]==2.25.0", "boto3==1.44.5", "google-genai==3.3.0")


def errors(proxy):
    words = [pip(*SDKS) / "python", "-P", Path(__file__).with_name("vendor_clients.py"), proxy.url]
    done = subprocess.run(words, env=box_env(), capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def decisions():
    return Gateway().read(lambda state: state.get(Machine).decisions)


def test_paid_calls_are_counted_or_shown_and_then_refused_and_free_ones_pass(home):
    with rig.upstream(vendors.script) as server, rig.proxy(server.url) as proxy:
        first = errors(proxy)
        assert {name: error for group in first.values() for name, error in group.items() if error} == {}
        rows = {row["id"]: row for row in burn_json("status")["sessions"]}
        assert rows.keys() == {*first["counted"], *first["uncounted"]}
        for name in first["counted"]:
            row = rows[name]
            assert (name, row["tokens"], row["estimatedTokens"], row["uncountedCalls"]) == (name, 110, 0, {})
            assert (row["usd"] or row["assumedUsd"]) > 0 and not row["reservedTokens"]
        for name in first["uncounted"]:
            row = rows[name]
            assert (name, row["tokens"], row["usd"], sum(row["uncountedCalls"].values())) == (name, None, None, 1)

        write_policy(home, budget={"dayUsd": 0.001})
        before, second = decisions(), errors(proxy)
        paid = second["counted"] | second["uncounted"]
        assert {name: error for name, error in paid.items() if "burn STOP: day budget" not in error} == {}
        assert decisions() - before == len(paid)  # No SDK tried again.
        assert not any(second["free"].values())


READ_WITH_BOTOCORE = """
import base64, contextlib, json, sys
from botocore.eventstream import EventStreamBuffer, ParserError
for line in sys.stdin:
    buffer, values = EventStreamBuffer(), []
    buffer.add_data(bytes.fromhex(line))
    with contextlib.suppress(ParserError):
        for event in buffer:
            value = json.loads(event.payload)
            is_chunk = event.headers[":event-type"] == "chunk"
            values.append(json.loads(base64.b64decode(value["bytes"])) if is_chunk else value)
    print(json.dumps(values))
"""


def bedrock_stream(rng):
    """A few events with headers of several types. One in three streams is cut, and one in three has a wrong byte."""
    headers = [b"", b"\x01a\x00", b"\x01n\x04" + struct.pack("!i", -5), b"\x02id\x09" + rng.randbytes(16)]
    values = [{"text": "é\n" * rng.randrange(3000)} for _ in range(rng.randrange(1, 6))]
    events = [rng.choice([vendors.invoke_events(it), vendors.aws_event("x", it, rng.choice(headers))]) for it in values]
    stream = b"".join(events)
    place = rng.choice([rng.randrange(12), rng.randrange(len(stream))])
    return rng.choice([stream, stream[:place], stream[:place] + bytes([stream[place] ^ 16]) + stream[place + 1 :]])


def test_bedrocks_frames_are_read_as_botocore_reads_them():
    rng = random.Random(0)
    streams = [bedrock_stream(rng) for _ in range(300)]
    words, given = [pip(*SDKS) / "python", "-c", READ_WITH_BOTOCORE], "".join(f"{it.hex()}\n" for it in streams)
    done = subprocess.run(words, input=given, env=box_env(), capture_output=True, text=True, check=True)
    for stream, expected in zip(streams, done.stdout.splitlines(), strict=True):
        decoder, values, step = AwsEventDecoder(), [], rng.choice([7, 1000, 100_000])
        with suppress(ValueError):
            for start in range(0, len(stream), step):
                for line in decoder.json_lines(stream[start : start + step]):
                    values.append(json.loads(line))
        assert values == json.loads(expected)
