"""Real promtool checks the metrics, and real Prometheus scrapes the proxy and `burn serve` as the manual says."""

import json
import subprocess
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

from ruamel.yaml import YAML

from tests.authorize.serving import serving
from tests.helpers import ROOT, box_env, free_port, running, wait_until, write_policy
from tests.proxy import rig
from tests.real.programs import debian
from tests.test_docs import blocks


def ask(port, query):
    url = f"http://127.0.0.1:{port}/api/v1/query?{urlencode({'query': query})}"
    with suppress(OSError), build_opener(ProxyHandler({})).open(url, timeout=10) as response:
        return [float(each["value"][1]) for each in json.load(response)["data"]["result"]]
    return []


def test_prometheus_scrapes_both_doors_and_finds_a_spent_cap(home):
    programs, port = debian("prometheus"), free_port()
    write_policy(home, budget={"dayUsd": 2, "weekTokens": 10**9})
    with (
        serving() as (serve_port, key),
        rig.upstream(lambda _: [rig.answer(rig.usage(0, 100_000))]) as server,
        rig.proxy(server.url, BURN_PROXY_TOKEN=key) as proxy,
    ):
        token = {"x-burn-token": key}
        assert [proxy.ask(body={"model": "gpt-5.2"}, headers=token).status for _ in range(3)] == [200, 200, 429]
        text = proxy.ask("/_burn/metrics", b"", token, "GET").body
        subprocess.run([programs / "promtool", "check", "metrics"], input=text, check=True, timeout=60)

        settings = YAML(typ="safe").load(blocks(ROOT / "docs/proxy.md", "yaml")[0])
        settings["scrape_configs"][0] |= {
            "scrape_interval": "1s",
            "authorization": {"credentials_file": str(home / "serve.key")},
            "static_configs": [{"targets": [f"127.0.0.1:{each}" for each in (proxy.port, serve_port)]}],
        }
        Path("prometheus.yml").write_text(json.dumps(settings))
        options = (
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address=127.0.0.1:{port}",
        )
        with running([programs / "prometheus", *options], env=box_env()):
            wait_until(lambda: ask(port, "burn_cap_spent_usd / burn_cap_usd > 0.9") == [1.4, 1.4], 60)
            assert ask(port, 'burn_verdicts_total{refused="true"}') == [1, 1]
