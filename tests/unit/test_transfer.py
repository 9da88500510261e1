"""The controller's own downloads."""

import io

import pytest

from gpurig.errors import HostError
from gpurig.onhost import trust
from gpurig.sources.certificates import Authority
from gpurig.sources.transfer import transfer
from tests.lab.mirror import Mirror


def test_the_systems_cas_count_whatever_list_python_came_with(tmp_path, monkeypatch):
    def fetch():
        transfer(f"{private.url}/file", {}, None, file := io.BytesIO(), follow=True, limit=0)
        return file.getvalue()

    authority, bundle = Authority(), tmp_path / "system.pem"
    bundle.write_text(authority.certificate)
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    private = Mirror(tmp_path / "private", authority.context_for("127.0.0.1"))
    try:
        private.put("file", b"whole")
        with pytest.raises(HostError, match="CERTIFICATE_VERIFY_FAILED"):
            fetch()
        monkeypatch.setattr(trust, "_BUNDLES", (str(bundle),))
        assert fetch() == b"whole"
    finally:
        private.close()
