"""`gssr serve`, and Debian's Prometheus scraping it with the example's configuration. Both listen on loopback."""

import contextlib
import json
import re
import shutil
import socket
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.support.command import GSSR, PATIENCE_S, require, wait_for

EXAMPLES = Path(__file__).parents[2] / "examples" / "monitoring"
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def get(address, **headers):
    """The status and the text."""
    try:
        with _DIRECT.open(urllib.request.Request(address, headers=headers), timeout=PATIENCE_S) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()


class Served:
    def __init__(self, shell, *options, **more):
        (shell.folder / "profile_out").mkdir(exist_ok=True)
        self.process = shell.start(GSSR, "serve", "--port", "0", *options, **more)
        self.page = self.process.stdout.readline().split()[-1]
        self.address, _, self.token = self.page.partition("/?token=")
        self.address = self.address.rstrip("/")

    def get(self, path):
        return get(self.address + path, Authorization=f"Bearer {self.token}")

    def samples(self, name=""):
        """Those whose names start so. None until it has read the folder."""
        status, text = self.get("/metrics")
        families = text_string_to_metric_families(text) if status == 200 else ()
        return [sample for family in families for sample in family.samples if sample.name.startswith(name)]

    def wait_for(self, name):
        return wait_for(lambda: self.samples(name), name, 0.2)


class Prometheus:
    def __init__(self, shell, served):
        require("prometheus")
        folder = Path(shutil.copytree(EXAMPLES, shell.folder / "prometheus"))
        (folder / "gssr-token").write_text(served.token)
        config = (folder / "prometheus.yml").read_text().replace("15s", "1s")
        (folder / "prometheus.yml").write_text(re.sub(r"127\.0\.0\.1:\d+", served.address.split("//")[1], config))
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._address = f"127.0.0.1:{probe.getsockname()[1]}"
        options = [f"--web.listen-address={self._address}", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        with (folder / "log").open("w") as log:
            process = shell.start("prometheus", *options, cwd=folder, stdout=log, stderr=log)

        def ready():
            assert process.poll() is None, (folder / "log").read_text()
            with contextlib.suppress(OSError):
                return get(f"http://{self._address}/-/ready")[0] == 200

        wait_for(ready, "Prometheus", 0.2)

    def ask(self, path, **arguments):
        status, text = get(f"http://{self._address}/api/v1/{path}?{urllib.parse.urlencode(arguments)}")
        assert status == 200, (arguments, text)
        return json.loads(text)["data"]

    def query(self, expression):
        return self.ask("query", query=expression)["result"]
