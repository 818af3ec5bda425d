"""Which files hold secrets. The name decides, unless the text shows beyond doubt that there is none."""

import os
import re

from burnguard import hosts
from burnguard.guards.globs import Globs
from burnguard.guards.workspace import read_text

FILES = Globs(
    """
    .env .env.* .env-* .env_* *.env .envrc .dev.vars .secrets secrets.json secrets.yaml secrets.yml secrets.toml
    credentials.json .credentials.json client_secret*.json service-account*.json service_account*.json
    id_rsa* id_dsa* id_ecdsa* id_ed25519* ssh_host_*_key *.pem *.key *.p12 *.pfx *.ppk *.jks *.keystore *.kdbx
    .netrc _netrc .pgpass .my.cnf .pypirc ~/.npmrc .git-credentials .vault-token .s3cfg *.tfstate
    .aws/credentials .aws/sso/cache/* .aws/cli/cache/* .ssh/* .gnupg/private-keys-v1.d/* .gnupg/secring.gpg
    .kube/config .docker/config.json .config/gh/hosts.yml .config/git/credentials .config/rclone/rclone.conf
    .config/gcloud/*credentials* .config/gcloud/access_tokens.db .azure/*token* .cargo/credentials* .gem/credentials
    .terraform.d/credentials* secrets/*.json secrets/*.yaml secrets/*.yml secrets/*.txt secret*.tfvars
    AppData/Roaming/gcloud/*credentials* AppData/Roaming/gcloud/access_tokens.db AppData/Roaming/GitHub?CLI/hosts.yml
    AppData/Roaming/postgresql/pgpass.conf AppData/Roaming/rclone/rclone.conf AppData/Roaming/terraform.d/credentials*
    /etc/shadow /etc/gshadow /proc/*/environ
    """.split()
    + [pattern for host in hosts.manifests() for pattern in host.secrets]
)
# Reading one of these whole reads a secret.
FOLDERS = Globs(".ssh .aws .gnupg .kube .azure .config/gcloud .config/gh ~/.docker".split())

_HARMLESS = (
    r"(?:^|[._-])(?:example|sample|template|tmpl|tpl|dist|schema|pub|public|enc|gpg|age)(?:$|[._-])"
    r"|\.(?:md|rst|[cm]?[jt]sx?|py|go|rs|rb)$|^(?:known_hosts|authorized_keys|allowed_signers)"
    r"|^(?!.*(?:key|priv)).*(?:cert|chain|bundle|\bca\b|\bcrt\b|root|pubkey).*\.pem$|\.env\.defaults?$|^pubkey|^(?:process|.*\.meta)\.env$"
)

# Variables that are no secret, by convention. A bundler puts those with such a prefix into the page.
PUBLIC_NAME = (
    r"(?!\w*(?:SECRET|PASS|PRIVATE|TOKEN))(?:(?:NEXT_PUBLIC|NUXT_PUBLIC|EXPO_PUBLIC|PUBLIC|VITE|REACT_APP)_\w*|"
    r"(?:\w+_)?(?:PORT|HOST|ENV|DEBUG|LOG_LEVEL|REGION|TIMEOUT)|TZ|LANG)"
)
_MAX_LOOKED_AT = 256 << 10
_CERTIFICATES = r"(?:\s*-----BEGIN (CERTIFICATE|PUBLIC KEY)-----[\w+/=\s]++-----END \1-----)+\s*"
# For a file name, the lines that hold no secret.
_HARMLESS_LINES = {
    r"\.envrc": r"(?:use|layout|dotenv|dotenv_if_exists|source_up|source_env|watch_file|PATH_add)\b[^=]*",
    r"\.env\.\w+": rf"{PUBLIC_NAME}=[^@]*",
    r"\.npmrc": r"(?:@[\w-]+:)?(?:registry|prefix|save-exact|fund|audit|loglevel|init[.-][\w.-]+) ?=[^@]*",
}
_PLACEHOLDER = r"(?im)=\s*$|your|change.?me|example|xxx|<\w"


def is_seen_to_be_harmless(path: str) -> bool:
    """Whether a file with a secret's name is only a certificate, public settings, or a copy of its template."""
    text = read_text(path) if os.path.isfile(path) and os.path.getsize(path) <= _MAX_LOOKED_AT else None
    if not text:
        return False
    folder, _, name = path.rpartition("/")
    if name.startswith(".env") and re.search(_PLACEHOLDER, text) and text == read_text(f"{folder}/.env.example"):
        return True
    # A comment with a value in it may be a secret that was put aside.
    lines = [line for line in map(str.strip, text.splitlines()) if line and not (line[0] == "#" and "=" not in line)]
    for names, harmless in _HARMLESS_LINES.items():
        if re.fullmatch(names, name):
            return bool(lines) and all(re.fullmatch(harmless, line) for line in lines)
    return re.fullmatch(_CERTIFICATES, text) is not None


def secret(path: str, home: str) -> str | None:
    """The entry of FILES that makes this a secret."""
    found = FILES.match(path, home)
    if found is None or path.endswith("/.ssh/config") or re.search(_HARMLESS, path.rpartition("/")[2].lower()[:255]):
        return None
    return None if "/node_modules/" in path or "/site-packages/" in path else found
