"""Which files hold secrets, judged by name alone."""

import re

from burnguard import hosts
from burnguard.guards.globs import Globs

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


def secret(path: str, home: str) -> str | None:
    """The entry of FILES that makes this a secret."""
    found = FILES.match(path, home)
    if found is None or path.endswith("/.ssh/config") or re.search(_HARMLESS, path.rpartition("/")[2].lower()[:255]):
        return None
    return None if "/node_modules/" in path or "/site-packages/" in path else found
