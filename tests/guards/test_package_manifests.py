import pytest

from burnguard.guards.package_manifests import keeps_checks

FILES = {
    "package.json": '{"scripts": {"lint": "eslint .", "dev": "vite"}, "dependencies": {"a": "1"}, "jest": {"bail": 1}}',
    "pyproject.toml": '[project]\ndependencies = ["ruff"]\n[tool.ruff.lint]\nselect = ["E"]\n[tool.uv]\nx = true\n',
    "Cargo.toml": '[dependencies]\nserde = "1"\n[workspace.lints.clippy]\nall = "deny"\n',
    "setup.cfg": "[metadata]\nname = a\n[flake8]\nmax-line-length = 80\n",
    "build.gradle": "android {\n  minSdk 21\n  lint {\n    checkDependencies true\n  }\n}\n"
    "dependencies {\n  testImplementation 'junit:junit:4'\n}\n",
    "pubspec.yaml": "dev_dependencies:\n  flutter_lints: ^3.0.0\n",
    "Podfile": "pod 'SwiftLint', '0.5'\n",
    "Package.swift": '.target(name: "A", swiftSettings: [.swiftLanguageMode(.v6)]),\n.package(from: "1.0"),\n',
    "go.mod": "module a\nrequire golang.org/x/lint v0.1.0\n",
}


@pytest.mark.parametrize(
    ("name", "old", "new", "same"),
    [
        ("package.json", '"a": "1"', '"a": "2", "eslint": "9"', True),
        ("package.json", '"vite"', '"vite --open", "test:e2e": "playwright test"', True),
        ("package.json", '"eslint ."', '"eslint . || true"', False),
        ("package.json", '"lint": "eslint .", ', "", False),
        ("package.json", '"bail": 1', '"bail": 0', False),
        ("package.json", '"jest"', '"eslintConfig": {}, "jest"', False),
        ("package.json", "}}", "}", False),
        ("package.json", '{"lint": "eslint .", "dev": "vite"}', "[1]", False),
        ("package.json", '{"scripts"', '\ufeff{\r\n"scripts"', True),
        ("pyproject.toml", '["ruff"]', '["ruff", "mypy"]', True),
        ("pyproject.toml", "x = true", "x = false  # why", True),
        ("pyproject.toml", '["E"]', "[]", False),
        ("pyproject.toml", "[tool.uv]", "[tool.mypy]", False),
        ("Cargo.toml", '"1"', '"2"', True),
        ("Cargo.toml", '"deny"', '"allow"', False),
        ("setup.cfg", "name = a", "name = b", True),
        ("setup.cfg", "80", "800", False),
        ("build.gradle", "21", "24", True),
        ("build.gradle", "junit:4", "junit:5", True),
        ("build.gradle", "checkDependencies true", "checkDependencies false", False),
        ("pubspec.yaml", "3.0.0", "4.0.0", True),
        ("pubspec.yaml", "  flutter_lints: ^3.0.0\n", "  http: ^1.0.0\n", False),
        ("go.mod", "module a\n", "module a\nrequire example.com/lint v1.0.0\n", True),
        ("Podfile", "0.5", "0.6", True),
        ("Podfile", "pod", "inhibit_all_warnings!\npod", False),
        ("Package.swift", "1.0", "2.0", True),
        ("Package.swift", ".v6", ".v5", False),
        ("go.mod", "v0.1.0", "v0.2.0", True),
    ],
)
def test_edits(name, old, new, same):
    assert old in FILES[name]
    assert keeps_checks(name, FILES[name], FILES[name].replace(old, new)) is same


def test_a_merge_conflict_can_be_mended():
    ours = '{\n"scripts": {"lint": "eslint ."},\n"version": "1"\n}'
    conflict = ours.replace('"version": "1"', '<<<<<<<\n"version": "1"\n=======\n"version": "2"\n>>>>>>>')
    assert keeps_checks("package.json", conflict, ours)
    assert not keeps_checks("package.json", conflict, ours.replace("eslint .", "true"))
