"""Upstream sources, as Debian's archive has them."""

import hashlib
import re
import urllib.request

from tests.lab import images


def debian_source(path, sha256, area="main"):
    with images.once("source", sha256) as (folder, new):
        file = folder / path.rpartition("/")[2]
        if new:
            sources = (images.layers("bare")[0] / "etc/apt/sources.list").read_text()
            with urllib.request.urlopen(
                f"{re.search(r'deb (http[^ ]+)', sources)[1]}/pool/{area}/{path}"
            ) as response:
                content = response.read()
            assert hashlib.sha256(content).hexdigest() == sha256
            file.write_bytes(content)
    return file
