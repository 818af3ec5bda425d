"""Setting up linters and strict modes meets no interruption, and weakening what is committed still does."""

import json

import pytest

from tests.person import Work

PACKAGE = {"name": "app", "version": "1.0.0", "scripts": {"test": "node --test"}}
NODE = {"package.json": json.dumps(PACKAGE, indent=2), "package-lock.json": "{}", "src/a.ts": ""}
RULES = 'export default [{ rules: { eqeqeq: "error" } }];\n'


def verdicts(*replies):
    return [reply.verdict for reply in replies]


def test_a_python_project(home):
    work = Work(home, {"pyproject.toml": '[project]\nname = "app"\nversion = "0.1.0"\n', "uv.lock": "", "app/a.py": ""})
    ruff = '\n[tool.ruff]\nline-length = 100\n\n[tool.ruff.lint]\nselect = ["E", "F", "I"]\nignore = ["E501"]\n'
    replies = [
        work.run("uv add --dev ruff mypy", "printf '[dependency-groups]\\ndev = [\"ruff\"]\\n' >> pyproject.toml"),
        work.run(f"cat >> pyproject.toml <<'EOF'{ruff}EOF"),
        work.edit(
            "pyproject.toml", "[tool.ruff]", '[tool.mypy]\npython_version = "3.12"\nstrict = true\n\n[tool.ruff]'
        ),
        work.run("""sed -i 's/"I"\\]/"I", "B", "UP"]/' pyproject.toml"""),
        work.run(
            "sed -i '/^strict = true/a warn_unreachable = true' pyproject.toml",
            "sed -i 's/^strict = true/&\\\nwarn_unreachable = true/' pyproject.toml",  # BSD's sed has no one-line `a`.
        ),
        work.write(".pre-commit-config.yaml", "repos:\n- repo: local\n  hooks:\n  - id: ruff\n  - id: mypy\n"),
        work.edit(".pre-commit-config.yaml", "  - id: mypy\n", ""),
        work.run("""sed -i 's/^version = .*/version = "0.2.0"/' pyproject.toml"""),
        work.run("rm uv.lock && uv lock", "true"),
        work.run("git add -A && git commit -qm 'Set up ruff and mypy'"),
    ]
    assert set(replies) == {("allow", "")}
    assert (
        verdicts(
            work.edit("pyproject.toml", "strict = true", "strict = false"),
            work.ask("""sed -i 's/"E501"/"E501", "F401"/' pyproject.toml"""),
            work.edit(".pre-commit-config.yaml", "id: ruff", "id: nothing"),
        )
        == ["ask"] * 3
    )


def test_a_rust_project(home):
    work = Work(
        home, {"Cargo.toml": '[package]\nname = "app"\nversion = "0.1.0"\n', "Cargo.lock": "", "src/main.rs": ""}
    )
    lints = (
        '[lints.clippy]\npedantic = { level = "warn", priority = -1 }\nmodule_name_repetitions = "allow"\n\n[package]'
    )
    replies = [
        work.run("rustup component add clippy rustfmt", "true"),
        work.edit("Cargo.toml", "[package]", lints),
        work.run("printf '\\n[lints.rust]\\nunsafe_code = \"forbid\"\\n' >> Cargo.toml"),
        work.run("""sed -i 's/level = "warn"/level = "deny"/' Cargo.toml"""),
        work.run("echo 'too-many-arguments-threshold = 5' > clippy.toml && sed -i s/5/6/ clippy.toml"),
        work.edit("clippy.toml", "6", "8"),
        work.write("rustfmt.toml", "max_width = 100\n"),
        work.run("echo 'use_field_init_shorthand = true' >> rustfmt.toml"),
        work.run("rm Cargo.lock && cargo generate-lockfile", "true"),
        work.run("git add -A && git commit -qm 'Set up clippy'"),
    ]
    assert set(replies) == {("allow", "")}
    assert verdicts(work.edit("Cargo.toml", '"forbid"', '"allow"'), work.edit("clippy.toml", "8", "80")) == ["ask"] * 2


@pytest.fixture
def work(home):
    return Work(home, NODE)


def test_a_file_is_the_sessions_own_until_it_is_committed(work):
    work.write("eslint.config.js", RULES)
    assert verdicts(work.edit("eslint.config.js", "error", "off"), work.ask("rm eslint.config.js")) == ["allow"] * 2
    work.begin("second")
    assert work.ask("rm eslint.config.js").verdict == "ask"
    work.begin("first")
    work.sh("git add . && git commit -qm lint")
    assert work.ask("rm eslint.config.js").verdict == "ask"


def test_so_is_what_a_generator_has_made(work):
    work.run(
        "npx tsc --init && npx husky init",
        "echo '{\"strict\": true}' > tsconfig.json; mkdir .husky; >.husky/pre-commit",
    )
    replies = work.edit("tsconfig.json", "true", "false"), work.run("echo 'npx lint-staged' > .husky/pre-commit")
    assert verdicts(*replies) == ["allow"] * 2
    for generator in ("npm init @eslint/config", "npx @eslint/create-config@latest", "pnpm create vite ."):
        assert work.ask(f"{generator} && sed -i s/error/warn/ eslint.config.mjs").verdict == "allow", generator


def test_the_persons_uncommitted_file_does_not_become_the_sessions_by_an_edit(work):
    work.sh("mkdir web; echo '{\"strict\": true}' | tee tsconfig.json > web/tsconfig.json; touch -t 202001010000 web/*")
    work.run("npx biome init", "touch biome.json tsconfig.json")
    for name in ("tsconfig.json", "web/tsconfig.json"):
        replies = work.edit(name, "true", 'true, "noUnusedLocals": true'), work.edit(name, "true", "false")
        assert verdicts(*replies) == ["allow", "ask"]


def test_a_file_that_the_policy_names_is_never_the_sessions_own_nor_approved_for_good(home):
    work = Work(home, NODE, guards={"protectedFiles": ["eslint.config.js"]})
    work.write("eslint.config.js", RULES)
    question = work.edit("eslint.config.js", "error", "off")
    assert (question.verdict, "--always" in question.person) == ("ask", False)


def test_an_edit_of_a_git_hook_is_asked_about(home):
    work = Work(home, {".husky/pre-commit": "npm test\n"})
    assert work.edit(".husky/pre-commit", "npm test", "npm test\nnpm run lint").verdict == "ask"
