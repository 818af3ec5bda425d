from tests.person import Work, type_in


def test_a_session_may_rewrite_its_own_secret_file_until_somebody_else_adds_to_it(home):
    work = Work(home, {".gitignore": ".env\n"})
    assert [work.write(".env", f"API_KEY=draft{number}\n").verdict for number in (1, 2)] == ["allow", "allow"]
    work.sh("echo TOKEN=pasted >> .env")
    question = work.write(".env", "API_KEY=draft3\n")
    assert (question.verdict, "secrets.overwrite" in question.person) == ("ask", True)
    type_in(f"burn resume {question.id} --always")
    assert work.write(".env", "API_KEY=draft3\n").verdict == "allow"


def test_a_secret_file_whose_text_burn_never_saw_is_not_the_sessions_own(home):
    work = Work(home, {".gitignore": ".env\n"})
    assert work.run("date > .env").verdict == "allow"
    assert work.ask("rm .env").verdict == "ask"
