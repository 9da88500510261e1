from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpurig.errors import InputError
from gpurig.stack import loader

CLEAN = '# café\nprefix = "/opt/gpu"\n\n[[cuda]]\nversion = "12.10"\ncudnn = "9.10"\n\n[driver]\nversion = "535"\n'


@pytest.fixture
def load(tmp_path):
    def load(content, **files):
        for name, text in files.items():
            (tmp_path / name).write_bytes(text.encode())
        (tmp_path / "stack.toml").write_bytes(content.encode() if isinstance(content, str) else content)
        return loader.load(tmp_path / "stack.toml")

    return load


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        CLEAN.replace('"12.10"', "12.10").replace('"9.10"', "9.10").replace('"535"', "535"),
        CLEAN.replace("[[cuda]]", "[cuda]"),
        CLEAN.replace('"12.10"', '" 12.10 "').replace("/opt/gpu", "/opt//gpu/"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(load, saved):
    assert load(saved) == load(CLEAN)
    assert load(saved).cuda[0].version == "12.10"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.encode("utf-16"), "Save the file as UTF-8"),
        (CLEAN.encode("latin-1"), "line 1: not UTF-8"),
        (CLEAN.replace('"12.10"', "\u201c12.10\u201d"), "typographic quotes"),
        ("[bazel]\nversion = 6.5.0", 'Put the value in quotes: "6.5.0"'),
        ("#" * (1 << 20 | 1), "limit of 1 MiB"),
        ("a = " + "[" * 5000, "nested too deeply"),
        ("# nothing", "the file is empty"),
        (f"```toml\n{CLEAN}```", "Markdown fence"),
        ('perfix = "/opt"', "unknown key perfix. Did you mean prefix?"),
        ('[[cuda]]\ncudnn = { verison = "9" }', "unknown key cuda[1].cudnn.verison. Did you mean version?"),
        ('[env.a.build.tensorflow]\nversion = "2.14"\nflag = []', "Did you mean flags?"),
        ('prefix = "gpu"', "must start with / or ~/"),
        ('prefix = "/a:b"', "':' cannot be part of a folder"),
        ('prefix = "/"', "root folder"),
        ('bazel = "6.5"', "not an exact Bazel release"),
        ('[env."../x"]', "is not a name"),
        ("[[cuda]]\nversion = 12.9\n[[cuda]]\nversion = '12.9.1'", "12.9 is listed twice"),
        ('[[cuda]]\nversion = 8.0\narchive = "absent.tgz"', "there is no file"),
        ('[[cuda]]\nversion = 8.0\narchive = "https://example.org/a"', "needs its sha256"),
        ('[[cuda]]\nversion = 8.0\narchive = "stack.toml"\nsource = "nvidia"', "either archive or source"),
        ('[env.a]\npackages = ["--index-url=x"]', "expected a pip requirement"),
        ('[env.a]\nkind = "virtualenv"\nconda = ["numpy"]', "conda packages"),
        ('env.a.keras.backend = "theano"\nenv.b.keras.backend = "tensorflow"', "keras.backend"),
    ],
)
def test_bad_input_names_its_cause(load, content, cause):
    with pytest.raises(InputError) as raised:
        load(content)
    assert cause in str(raised.value)


def test_an_archive_is_relative_to_the_stack_file(load, tmp_path):
    assert load('[[cuda]]\nversion = 8.0\narchive = "t"', t="").cuda[0].archive == str(tmp_path / "t")


def test_numbers_in_settings_stay_numbers(load):
    env = load("[env.a]\npython = 3.10\nas_of = 2018-06-20\nkeras.epsilon = 1e-7").env["a"]
    assert (env.python, env.as_of, env.keras) == ("3.10", date(2018, 6, 20), {"epsilon": 1e-7})


def test_requirements_files(load):
    env = load(
        '[env.a]\npackages = ["git+https://example.org/x/keras.git@2.0.4"]\nrequirements = ["main"]',
        main="\ufeffnumpy<2  # why\r\n\r\n-r more\r\n-e git+https://example.org/t.git#egg=Theano\r\n",
        more=f"six==1.16.0 \\\n  --hash=sha256:{'a' * 64}\n",
    ).env["a"]
    assert env.packages == (
        "keras @ git+https://example.org/x/keras.git@2.0.4",
        "numpy<2",
        "six==1.16.0",
        "Theano @ git+https://example.org/t.git",
    )
    assert env.hashed == (f"six==1.16.0 --hash=sha256:{'a' * 64}",)


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("six\n--index-url https://example.org", "line 2: .*mirrors.pypi"),
        ("-r r", "includes itself"),
        ("./mine", "line 1"),
    ],
)
def test_a_requirements_line_that_cannot_be_followed(load, lines, cause):
    with pytest.raises(InputError, match=cause):
        load('env.a.requirements = ["r"]', r=lines)


def test_inventory_data_merges_tables_and_replaces_the_rest(tmp_path):
    (tmp_path / "s.toml").write_text(CLEAN)
    file = loader.read(tmp_path / "s.toml")
    stack = file.overridden(
        {"driver": {"modules": "open"}, "prefix": "/a"}, {"prefix": "/b", "cuda": []}, by="h"
    )
    assert (stack.driver.version, stack.driver.modules, stack.prefix, stack.cuda) == ("535", "open", "/b", ())
    with pytest.raises(InputError, match=r"inventory data of h.*put the version in quotes"):
        file.overridden({"cuda": [{"version": 12.10}]}, by="h")


KEYS = st.sampled_from(
    ["prefix", "cuda", "cudnn", "version", "env", "a", "build", "tensorflow", "archive", "keras", "x"]
)
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.text(max_size=6)
    | st.sampled_from(["12.9", "auto", "/opt"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
)


@given(st.dictionaries(KEYS, VALUES, max_size=3))
def test_any_tables_give_a_stack_or_a_message(tables):
    try:
        assert loader.parse(tables).prefix.startswith(("/", "~"))
    except InputError as error:
        assert str(error).startswith("stack: ")
