"""The URL type: what it hides, what it keeps, and that input keys of released versions still match."""

import json
import re
import subprocess
from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpurig.onhost.urls import Url, normalize_urls, redact_urls, strip_credentials
from tests.lab.cli import BIN

COMMIT = "0123456789abcdef0123456789abcdef01234567"
HOSTS = st.sampled_from(["mirror.example.org", "nexus:8081", "127.0.0.1:80", "[2001:db8::7]:443"])
SCHEMES = st.sampled_from(["http", "https", "git+https", "grpcs"])


def generate_secrets(punctuation):
    """Every letter and digit of a secret is Z or 9, and no public part of a generated URL has either."""
    return st.text(f"Z9{punctuation}", max_size=8).map(lambda text: f"{text}Z")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://conda.example.org/t/TOKEN/conda-forge", "https://conda.example.org/***"),
        ("https://me:pa/ss@host/simple", "https://***@host/***"),
        ("https://me:p@ss@host/a/cudnn.tar.xz", "https://***@host/***/cudnn.tar.xz"),
        ("https://me:123/ss@host/simple", "https://***"),
        (
            "w @ https://host/w-1.whl?token=1 ; os_name == 'posix'",
            "w @ https://host/w-1.whl?*** ; os_name == 'posix'",
        ),
        (f"git+https://me:pw@host/TOKEN/a.git@{COMMIT}#egg=a", f"git+https://***@host/***@{COMMIT}#egg=a"),
        ("see (https://host/s/TOKEN).", "see (https://host/***)."),
        ("git+https://TOKEN@github.com/a/b@v1", "git+https://***@github.com/a/b@v1"),
        ("https://github.com/a,https://me:pw@host/b", "https://***"),
        ("https://github.com.example.org/TOKEN", "https://github.com.example.org/***"),
        (
            "Max retries exceeded with url: /t/TOKEN/w.whl (Caused",
            "Max retries exceeded with url: /*** (Caused",
        ),
        ("file:///opt/w.whl git@host:a/b http://host:80/", "file:///opt/w.whl git@host:a/b http://host:80/"),
    ],
)
def test_redact_urls_hides_secret_components(text, expected):
    assert redact_urls(text) == expected


@given(SCHEMES, generate_secrets("/@:?#%'\"[]"), HOSTS, generate_secrets("/-_@="), generate_secrets("/@=&?"))
def test_no_character_of_a_secret_survives_redaction(scheme, password, host, token, query):
    redacted = redact_urls(f"cannot get '{scheme}://me:{password}@{host}/t/{token}/w-1.whl?{query}': 404")
    assert not re.search("[Z9]", redacted)
    assert redacted.startswith(f"cannot get '{scheme}://") and redacted.endswith("': 404")
    assert redact_urls(redacted) == redacted


@given(SCHEMES, generate_secrets("/:?#"), HOSTS)
def test_urllib_reads_the_same_password_from_a_normalized_url(scheme, password, host):
    parts = urlsplit(normalize_urls(f"{scheme}://me:Z{password}@{host}/simple"))
    assert (unquote(parts.password), parts.netloc.rpartition("@")[2], parts.path) == (
        f"Z{password}",
        host,
        "/simple",
    )


@given(
    st.sampled_from(["https", "git+https", "git+ssh"]),
    st.just("") | generate_secrets(":@%").map("{}@".format),
    HOSTS,
    st.sampled_from(["", "/a/w-1.whl", "/a.git@v1", "/a%20b/"]),
    st.just("") | generate_secrets("/=&").map("?{}".format),
    st.sampled_from(["", "#egg=w", "#sha256=00 ; python_version < '3.8'"]),
)
def test_strip_credentials_gives_the_input_keys_of_version_0_2(scheme, userinfo, host, path, query, rest):
    requirement = f"w @ {scheme}://{userinfo}{host}{path}{query}{rest}"
    expected = re.sub(r"(?<=://)[^/\s]*@|\?[^\s#]*", "", requirement)
    assert strip_credentials(normalize_urls(requirement)) == expected


def test_login_is_separated_for_http_but_not_for_ssh():
    url = Url.parse("https://me:a/b@host/x?y")
    assert (url.without_login, url.login, url.authorization) == (
        "https://host/x?y",
        "me:a%2Fb",
        "Basic bWU6YS9i",
    )
    assert "a/b" not in f"{url} {url!r}"
    assert Url.parse("ssh://git@host/x").without_login == "ssh://git@host/x"


@pytest.mark.parametrize(
    ("url", "expected_status"),
    [
        ("https://me:Z9@Z9@host/cudnn.tgz", 0),
        ("https://me:Z9/Z9@host/cudnn.tgz", 0),
        ("https://host/t/Z9/cudnn.tgz?Z9", 0),
        ("https://me:Z9/Z9@Z9/Z9@host/cudnn.tgz", 2),
    ],
)
def test_resolve_json_prints_no_secret(tmp_path, url, expected_status):
    stack = tmp_path / "stack.toml"
    stack.write_text(f'[[cuda]]\nversion = "12.4"\narchive = "{url}"\nsha256 = "{"0" * 64}"')
    result = subprocess.run([BIN / "gpurig", "resolve", stack, "--json"], capture_output=True, text=True)
    assert result.returncode == expected_status
    assert "Z9" not in result.stdout + result.stderr
    assert ("%2F" if expected_status else "cudnn.tgz") in str(json.loads(result.stdout))
