"""Points a host's package managers at the relay on the controller."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial

from gpurig.engine.session import SYSTEM_WORKDIR, Preparation, Session
from gpurig.engine.shell import Shell
from gpurig.engine.tunnel import tunnel_to
from gpurig.script import call, lines
from gpurig.sources import supply
from gpurig.sources.relay import Relay

# Who reads which: uv and Python, pip, requests, curl, git.
_TRUST = ("SSL_CERT_FILE", "PIP_CERT", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO")
_PROXIES = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")
# The relay answers only when it has the whole file.
_PATIENCE = 3600


@contextmanager
def feeding(source: supply.Supply) -> Iterator[Preparation]:
    with supply.using(source), closing(Relay(source)) as relay:
        yield partial(_point_at, relay)


def _point_at(relay: Relay, session: Session, shell: Shell) -> None:
    proxy = f"http://{relay.login}@127.0.0.1:{tunnel_to(session.host, relay.server_port)}"
    folder, exact = f"{session.workdir}/relay", relay.supply.mode != "relay"
    apt = {"http::Proxy": proxy, "https::Proxy": proxy, "https::CaInfo": f"{folder}/ca.pem"}
    apt |= {"http::Timeout": str(_PATIENCE), "https::Timeout": str(_PATIENCE), "PDiffs": "false"}
    apt |= {"Check-Valid-Until": "false", "Check-Date": "false"} if relay.supply.mode == "replay" else {}
    settings = "".join(f'Acquire::{name} "{value}";\n' for name, value in apt.items())
    has_own_cache = exact and session.workdir == SYSTEM_WORKDIR
    if has_own_cache:
        # The host's own cached packages must not be used, and an offline host could not get them again.
        settings += f'Dir::Cache::archives "{folder}/archives";\n'
        settings += f'DPkg::Post-Invoke:: "rm -f {folder}/archives/*.deb";\n'
    shell.load("fleet")
    script = call("relay_prepare", folder, relay.authority.certificate, settings, "exact" * exact)
    shell.run(script, session.workdir_user).or_fail("point the host at the controller")
    variables = dict.fromkeys(_PROXIES, proxy) | dict.fromkeys(_TRUST, f"{folder}/ca.pem")
    variables |= dict.fromkeys(("UV_HTTP_TIMEOUT", "PIP_TIMEOUT"), str(_PATIENCE)) | {"GPURIG_RELAY": folder}
    if has_own_cache:
        variables["APT_CONFIG"] = f"{folder}/apt.conf"
    shell.define(
        lines(
            call("export", *(f"{name}={value}" for name, value in variables.items())),
            "unset no_proxy NO_PROXY",
        )
    )
