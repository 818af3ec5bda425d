import os
import subprocess
import sys

from burnguard import notices
from burnguard.notices import Notices
from tests.helpers import box_env


def test_notices_with_one_key_appear_once_until_the_quiet_time_is_over(capfd, monkeypatch):
    printer = Notices()
    for text, key in [("a", 1), ("again", 1), ("b", 2), ("c", None), ("c", None), ("", None)]:
        printer.say(text, key)
    monkeypatch.setattr(notices, "QUIET_SECONDS", 0)
    printer.say("later", 1)
    printer.close()
    assert capfd.readouterr().out == "a\nb\nc\nc\nlater\n"


def test_a_pipe_that_nobody_reads_loses_the_backlog_and_delays_nothing():
    reader, writer = os.pipe()
    printer, sent = Notices(writer), 5 * notices.MAX_WAITING
    for _ in range(sent):
        printer.say("x" * 1023)
    with open(reader, "rb") as pipe:
        assert len([pipe.readline() for _ in range(notices.MAX_WAITING)][-1]) == 1024
        printer.say("the end")
        assert sum(1 for _ in iter(pipe.readline, b"the end\n")) < sent / 2
    printer.close()
    os.close(writer)


def test_what_was_said_just_before_the_exit_is_written():
    code = "from burnguard.notices import say_on_stderr as say\nfor n in range(500): say(str(n))"
    done = subprocess.run([sys.executable, "-c", code], env=box_env(), capture_output=True, text=True)
    assert (done.stdout, done.stderr.split()) == ("", [str(n) for n in range(500)])
