import pytest

from burnguard.guards.action import Edit, Read, Replacement, Write


@pytest.mark.parametrize(
    ("policy", "push", "resume"),
    [
        ({}, [True], [True]),
        ({"guards": {"mode": "shadow"}}, [False], [False]),
        ({"guards": {"mode": "off"}}, [], []),
        ({"guards": {"mode": "shadow"}, "mode": "enforce"}, [False], [True]),
        ({"guards": {"mode": "off"}, "mode": "enforce"}, [], [True]),
        ({"guards": {"mode": "off"}, "budget": {"dayUsd": 5}}, [], [True]),
    ],
)
def test_self_protection_holds_while_anything_is_enforced(world, policy, push, resume):
    for command, expected in (("git push -f", push), ("burn resume", resume)):
        assert [ruling.enforced for ruling in world.judge(command, policy).rulings] == expected


def test_a_denial_comes_before_a_question(world):
    assert [each.answer for each in world.judge("echo > tsconfig.json; rm -rf .git").rulings] == ["deny", "ask"]


@pytest.mark.parametrize("disabled", ["git.push.force", "git", "git.*"])
def test_disabled_rules(world, disabled):
    judged = world.judge("git push -f; cat .env", disabledRules=[disabled])
    assert [each.rule for each in judged.rulings] == ["secrets.read"]
    assert "git.push.force" in judged.capabilities


def test_forbidden_patterns_see_through_quotes_and_wrappers(world):
    for command in ("npm publish", "cd x && sudo 'npm'   publish"):
        assert world.rules(command, forbiddenBashPatterns=["^npm publish"]) == ["shell.pattern"]
    assert world.rules("echo npm publish", forbiddenBashPatterns=["^npm publish"]) == []


@pytest.mark.parametrize(
    ("preset", "action", "rule"),
    [
        ("security-hard", Write(".env", "A=1"), "config.protected"),
        ("security-hard", "echo x >> Dockerfile", "config.protected"),
        ("security-hard", Write(".github/workflows/new.yml", ""), "config.protected"),
        ("security-hard", "rm -rf .github", "config.protected"),
        ("security-hard", "npm i -f", "npm.force"),
        ("security-hard", "git config --global user.email a@example.com", "git.identity"),
        ("security-hard", "GIT_AUTHOR_NAME=x git commit -m x", "git.identity"),
        ("frontend", Write("vite.config.ts", ""), "config.protected"),
        ("python", Write("tox.ini", ""), "config.protected"),
        ("strict", Edit("package.json", (Replacement("1.0.0", "1.0.1"),)), "config.protected"),
        ("strict", Write("a.go", 'package a\nfunc f() { panic("x") }\n'), "source.goForbidPanic"),
    ],
)
def test_presets_add(world, preset, action, rule):
    assert world.rules(action) == []
    assert world.rules(action, preset=preset) == [rule]
    assert world.rules(action, preset="strict") == [rule]


def test_a_setting_wins_over_the_preset(world):
    bump = Edit("package.json", (Replacement("1.0.0", "1.0.1"),))
    assert world.rules(bump, preset="strict", lockManifests=False) == []
    assert world.rules(bump, lockManifests=True) == ["config.protected"]
    assert world.rules(Write(".env.example", ""), preset="strict") == []


@pytest.mark.parametrize(
    ("guards", "stopped"),
    [
        ({}, "tsconfig.json packages/web/tsconfig.json"),
        ({"protectedFiles": ["README.md"]}, "tsconfig.json packages/web/tsconfig.json README.md"),
        ({"protectedFiles": ["src/*.ts"], "override": True}, "src/app.ts"),
        ({"protectedFiles": ["./src/**/*.ts", "**/guide.md"], "override": True}, "src/app.ts docs/guide.md"),
        ({"protectedFiles": ["~/project/README.md"], "override": True}, "README.md"),
        ({"protectedDirectories": ["docs/"], "override": True}, "docs/guide.md docs/new/page.md"),
        ({"protectedDirectories": ["project"], "override": True}, ""),
        ({"unprotect": ["tsconfig.json"]}, ""),
        ({"unprotect": ["packages/web"]}, "tsconfig.json"),
    ],
)
def test_protected_names(world, guards, stopped):
    paths = "tsconfig.json packages/web/tsconfig.json README.md src/app.ts docs/guide.md docs/new/page.md".split()
    assert [path for path in paths if world.rules(Write(path, ""), **guards)] == stopped.split()


@pytest.mark.parametrize("in_policy", ["Caf\u00e9 1", "cafe\u0301\u00a01"])
@pytest.mark.parametrize("on_disk", ["caf\u00e9 1", "CAFE\u0301\u202f1"])
def test_a_name_is_protected_whether_its_accents_are_joined_or_apart(world, in_policy, on_disk):
    write = Write(str(world.put(f"docs/{on_disk}/{on_disk}.md", "A menu")), "")
    assert not world.rules(write, protectedFiles=["cafe 1.md"])
    assert world.rules(write, protectedFiles=[f"{in_policy}.md"])
    assert world.rules(write, protectedDirectories=[f"docs/{in_policy}"])


def test_unprotect_opens_a_secret_but_not_burns_own_files(world):
    assert world.rules(Read(".env.test"), unprotect=[".env.test"]) == []
    assert world.rules(Write(".claude/settings.json", ""), unprotect=["*"], override=True) == ["self.settings"]


@pytest.mark.parametrize("option", ["-C .", "-c a=b", "--config-env a=B", "--namespace n"])
def test_a_ruling_names_gits_subcommand_after_an_option_with_a_value(world, option):
    assert [ruling.command for ruling in world.judge(f"git {option} push -f").rulings] == ["git push"]
