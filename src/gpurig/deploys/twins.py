"""A machine that the inventory has under two names is provisioned under one."""

from gpurig.deploys.site import Site
from gpurig.engine.session import Session
from gpurig.errors import InputError
from gpurig.report import Finding


def is_taken(session: Session, site: Site) -> bool:
    """Known by boot id and name: clones share their machine id and host key, and containers a boot id."""
    if not site.system.identity:
        return False
    claims = session.peers[0].fleet_notes.setdefault("claims", {})
    name, stack = claims.setdefault((site.system.identity, site.prefix), (session.host.name, site.stack))
    if name == session.host.name:
        return False
    if stack != site.stack:
        raise InputError(
            f"This is the same machine as {name}, which the inventory gives another stack for {site.prefix}."
        )
    session.note(
        Finding("listed-twice", "info", f"This is the same machine as {name}, and is reported there.", "")
    )
    return True
