"""Which edits of a committed file the config shield lets through."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from burnguard.guards.action import Edit, Replacement
from burnguard.guards.shield import comparison

FILES = {
    "tsconfig.json": """{
  // Shared by all packages.
  "compilerOptions": {"target": "ES2020", "strict": false, "noImplicitAny": true, "skipLibCheck": true,},
  "include": ["src"],
  "exclude": ["src/legacy"]
}""",
    ".eslintrc.json": '{"extends": ["eslint:recommended"], "rules": {"eqeqeq": "error", "no-var": 1, "curly": "off",'
    ' "max-depth": ["error", 3]}}',
    "eslint.config.js": """import js from "@eslint/js";
import ts from "typescript-eslint";
export default [
  js.configs.recommended,
  ...ts.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "warn", "max-depth": ["error", { max: 3 }] } },
];
""",
    "biome.json": '{"linter": {"enabled": true, "rules": {"recommended": true}}}',
    "ruff.toml": 'line-length = 100\n[lint]\nselect = ["E4", "F"]\nignore = ["F401"]\n',
    "mypy.ini": "[mypy]\nwarn_return_any = True\nignore_missing_imports = True\n",
    "pyrightconfig.json": '{"typeCheckingMode": "standard"}',
    ".flake8": "[flake8]\nmax-line-length = 100\nextend-ignore = E203, E501\n",
    "clippy.toml": "too-many-arguments-threshold = 7\n",
    ".golangci.yml": "linters:\n  enable:\n    - govet\n",
    ".pre-commit-config.yaml": "repos:\n- repo: a\n  rev: v1\n  hooks:\n  - id: ruff\n",
    ".prettierignore": "docs\n",
    "package.json": '{"scripts": {"lint": "eslint src", "test": "jest"}, "jest": {"coverageThreshold": {"lines": 80}}}',
    "pyproject.toml": '[project]\nname = "a"\n[tool.pytest.ini_options]\naddopts = "-q"\n',
    "Cargo.toml": '[package]\nname = "a"\n[lints.clippy]\nall = "warn"\n',
}
PASSES = [
    ("tsconfig.json", '"strict": false', '"strict": true, "noUncheckedIndexedAccess": true'),
    ("tsconfig.json", '"ES2020"', '"ES2022", "baseUrl": ".", "paths": {"@/*": ["src/*"]}'),
    ("tsconfig.json", '["src"]', '["src", "tests", "vite.config.ts"]'),
    ("tsconfig.json", '["src/legacy"]', '["dist", "node_modules"]'),
    ("tsconfig.json", ' "skipLibCheck": true,', ""),
    ("tsconfig.json", "Shared by", "Used by"),
    (".eslintrc.json", '"no-var": 1', '"no-var": 2, "no-console": "warn"'),
    (".eslintrc.json", '"curly": "off"', '"curly": ["error", "all"]'),
    (".eslintrc.json", 'recommended"]', 'recommended", "plugin:react/recommended"], "plugins": ["react"]'),
    ("eslint.config.js", '"no-var": "warn"', "'no-var': 'error', 'no-console': 'warn'"),
    ("eslint.config.js", "ts.configs.recommended", "ts.configs.strictTypeChecked"),
    ("eslint.config.js", "default [", "default [\n  { ignores: ['dist/', 'coverage/**'] },"),
    ("eslint.config.js", "{ rules: {", "{ languageOptions: { parserOptions: { projectService: true } }, rules: {"),
    ("eslint.config.js", "eqeqeq:", "'no-unused-vars': ['error', { argsIgnorePattern: '^_' }], eqeqeq:"),
    ("biome.json", "true}}", 'true, "style": {"noVar": "error"}}}'),
    ("ruff.toml", '["E4", "F"]', '["E", "F", "B"]'),
    ("ruff.toml", 'ignore = ["F401"]', 'extend-select = ["I"]'),
    ("ruff.toml", "100", "88"),
    ("mypy.ini", "ignore_missing_imports = True", "strict = True\ndisallow_any_generics = true"),
    ("pyrightconfig.json", '"standard"', '"strict", "reportUnusedImport": "error"'),
    (".flake8", ", E501", ""),
    ("clippy.toml", "7", "5"),
    (".golangci.yml", "govet", "govet\n    - errcheck"),
    (".pre-commit-config.yaml", "v1\n  hooks:", "v2\n  hooks:\n  - id: mypy\n    args: [--strict]"),
    (".prettierignore", "docs", "docs\ndist"),
    ("package.json", "eslint src", "eslint src tests --max-warnings 0 && tsc --noEmit"),
    ("package.json", '"jest"}', '"npm run lint && jest --coverage"}'),
    ("package.json", "80", "90"),
    ("pyproject.toml", '"-q"', '"-q --strict-markers"\nxfail_strict = true\ntestpaths = ["tests"]'),
    ("pyproject.toml", "[tool.", "[tool.mypy]\nstrict = true\nignore_missing_imports = true\n[tool."),
    ("pyproject.toml", "[tool.", "[tool.ruff]\nline-length = 100\n[tool."),
    (
        "Cargo.toml",
        '"warn"',
        '{ level = "deny", priority = -1 }\npedantic = "warn"\n[lints.rust]\nunsafe_code = "forbid"',
    ),
]
STOPPED = [
    ("tsconfig.json", '"noImplicitAny": true', '"noImplicitAny": false'),
    ("tsconfig.json", ' "noImplicitAny": true,', ""),
    ("tsconfig.json", '"strict": false', '"strict": true, "strictNullChecks": false'),
    ("tsconfig.json", '"strict": false', '"strict": true, "noCheck": true'),
    ("tsconfig.json", '"strict": false', '"strict": true, "noImplicitAny": false'),
    ("tsconfig.json", '"strict": false', '"strict": true, "somethingNew": 1'),
    ("tsconfig.json", '["src"]', '["src/ok.ts"]'),
    ("tsconfig.json", '["src"]', '["src"], "files": ["src/ok.ts"]'),
    ("tsconfig.json", '"src/legacy"', '"src/legacy", "src/broken.ts"'),
    ("tsconfig.json", "true,},", "true,"),
    (".eslintrc.json", '"eqeqeq": "error"', '"eqeqeq": "warn"'),
    (".eslintrc.json", '"no-var": 1', '"no-var": 0'),
    (".eslintrc.json", '"no-var": 1', '"no-var": 2, "no-unused-vars": "warn"'),
    (".eslintrc.json", '"no-var": 1', '"no-var": 2, "semi": "off"'),
    (".eslintrc.json", '"error", 3', '"error", 30'),
    (".eslintrc.json", '"eslint:recommended"', ""),
    (".eslintrc.json", '"rules"', '"overrides": [{"files": ["*.ts"], "rules": {"eqeqeq": "warn"}}], "rules"'),
    (".eslintrc.json", '"rules"', '"ignorePatterns": ["src/**"], "rules"'),
    ("eslint.config.js", 'eqeqeq: "error"', 'eqeqeq: "warn"'),
    ("eslint.config.js", "eqeqeq:", '"no-explicit-any": "off", eqeqeq:'),
    ("eslint.config.js", "  js.configs", "  // js.configs"),
    ("eslint.config.js", "max: 3", "max: 30"),
    ("eslint.config.js", "\n];", '\n  { rules: { eqeqeq: "warn" } },\n];'),
    ("eslint.config.js", "\n];", "\n  ts.configs.disableTypeChecked,\n];"),
    ("eslint.config.js", "\n];", "\n].slice(0, 0);"),
    ("eslint.config.js", "default [", "default [\n  { ignores: ['src/broken.ts'] },"),
    ("eslint.config.js", "default [", "default [\n  globalIgnores(['src']),"),
    ("eslint.config.js", "{ rules", "{ files: ['src/ok.ts'], rules"),
    ("biome.json", '"enabled": true', '"enabled": false'),
    ("ruff.toml", '["E4", "F"]', '["E"]'),
    ("ruff.toml", '"F401"', '"F401", "F841"'),
    ("ruff.toml", "100", "200"),
    ("ruff.toml", "[lint]", '[lint.per-file-ignores]\n"a.py" = ["F"]\n[lint]'),
    ("mypy.ini", "[mypy]", "[mypy-app.*]\nignore_errors = True\n[mypy]"),
    ("mypy.ini", "warn_return_any = True\n", ""),
    ("pyrightconfig.json", '"standard"', '"basic"'),
    ("pyrightconfig.json", '"standard"', '"strict", "reportAny": false'),
    (".flake8", "E501", "E501, F401"),
    ("clippy.toml", "7", "70"),
    (".golangci.yml", "enable", "disable"),
    (".pre-commit-config.yaml", "id: ruff", "id: ruff\n    exclude: src/"),
    (".pre-commit-config.yaml", "id: ruff", "id: ruff\n    args: [--exit-zero]"),
    (".pre-commit-config.yaml", "id: ruff", "id: black"),
    (".prettierignore", "docs", "docs\nsrc"),
    ("package.json", "eslint src", "eslint src --max-warnings 100"),
    ("package.json", "eslint src", "eslint src --quiet"),
    ("package.json", "eslint src", "eslint src; true"),
    ("package.json", "eslint src", "exit 0 && eslint src"),
    ("package.json", '"jest"}', '"jest one.test.js"}'),
    ("package.json", "80", "8"),
    ("pyproject.toml", '"-q"', "\"-q -k 'not slow'\""),
    ("pyproject.toml", "[tool.", "[tool.mypy]\nstrict = true\nignore_errors = true\n[tool."),
    ("pyproject.toml", "[tool.", '[tool.ruff.lint]\nignore = ["F401"]\n[tool.'),
    ("Cargo.toml", '"warn"', '"allow"'),
    ("Cargo.toml", '"warn"', '"deny"\n[lints.rust]\nwarnings = "allow"'),
]


def rules(world, name, old, new, **guards):
    assert old in FILES[name]
    world.put(name, FILES[name])
    return world.rules(Edit(name, (Replacement(old, new),)), **guards)


@pytest.mark.parametrize(("name", "old", "new"), PASSES)
def test_adding_paths_and_turning_checks_on_passes(world, name, old, new):
    assert rules(world, name, old, new) == []


@pytest.mark.parametrize(("name", "old", "new"), STOPPED)
def test_what_may_loosen_a_check_is_stopped(world, name, old, new):
    assert rules(world, name, old, new) in (["config.protected"], ["config.manifest"])


def test_a_file_that_the_policy_names_takes_no_edit_at_all(world):
    guards = {"protectedFiles": ["*.json"]}
    assert rules(world, *PASSES[0], **guards) == ["config.protected"]
    assert world.rules("rm package-lock.json", **guards) == ["config.protected"]


@pytest.mark.parametrize(
    "command",
    [
        "rm -rf node_modules package-lock.json && npm install",
        "rm uv.lock",
        """sed -i 's/"version": "[^"]*"/"version": "1.1.0"/' package.json""",
        """sed -i.bak -E "s/(\\"version\\": \\")[0-9.]+/\\1$(git describe)/" package.json""",
        "sed -i 's/1\\.0\\.0/1.0.1/' package.json",
        """sed -i '0,/^version = .*/s//version = "2.0.0"/' Cargo.toml""",
        """jq --arg v "$NEXT" '.version = $v' package.json | sponge package.json""",
        """t=$(mktemp) && cat package.json | jq '.version="2.0.0"' > "$t" && mv "$t" package.json""",
        """npm pkg set scripts.lint="eslint . --max-warnings 0" """,
    ],
)
def test_shell_commands_that_pass(world, command):
    world.put("Cargo.toml", '[package]\nversion = "1.0.0"\n')
    assert world.rules(command) == []


@pytest.mark.parametrize(
    "command",
    [
        """sed -i 's/"version": "1.0.0"/"version": "2"/; /lint/d' package.json""",
        """sed -i 's/"version": "1.0.0"/"version": "2/' package.json""",
        """sed -i "s/vitest/$RUNNER/" package.json""",
        "sed -i -n '/version/p' package.json",
        """jq '.version = "2"' package.json > package.json""",
        """jq '.version = "2" | del(.scripts.test)' package.json > t && mv t package.json""",
        """jq '{version: "2"}' package.json > t && mv t package.json""",
        """jq '.version = "2"' package.json > t && sed -i s/vitest/true/ t && mv t package.json""",
        """jq '.version = "2"' package.json > t && node fix.js > t && mv t package.json""",
        "npm pkg set scripts.lint=true",
    ],
)
def test_shell_commands_that_are_stopped(world, command):
    assert world.rules(command) == ["config.manifest"]


def test_an_edit_of_gits_settings_passes_unless_it_could_switch_hooks_off(world):
    world.put(".git/config", "[core]\n\tautocrlf = true\n")
    edits = (Edit(".git/config", (Replacement("true", new),)) for new in ("false", "true\n\thooksPath = x"))
    assert [world.rules(edit) for edit in edits] == [[], ["git.hook.bypass"]]


def test_settings_too_large_to_compare_are_stopped(world):
    edit = Edit("tsconfig.json", (Replacement("false", "true"),))
    for size, expected in ((30_000, []), (40_000, ["config.protected"])):
        world.put("tsconfig.json", f'// {"a" * size}\n{{"strict": false}}')
        assert world.rules(edit) == expected


KEYS = st.sampled_from(
    "strict rules eqeqeq include exclude skipLibCheck level paths addopts max typeCheckingMode".split()
)
LEAVES = st.sampled_from([True, False, None, 0, 2, 1.5, "off", "error", "src", ""])
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3))


@given(st.dictionaries(KEYS, VALUES, max_size=3), st.dictionaries(KEYS, VALUES, max_size=3))
def test_any_two_documents_can_be_compared(world, old, new):
    assert not comparison.loosens(old, json.loads(json.dumps(old)))
    world.put("tsconfig.json", json.dumps(old))
    assert world.rules(Edit("tsconfig.json", (Replacement(json.dumps(old), json.dumps(new)),))) in (
        [],
        ["config.protected"],
    )
