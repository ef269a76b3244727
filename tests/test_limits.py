"""Input past a limit is refused within a cap on memory and processor time."""

import gzip
import subprocess
import sys
import zipfile

import pytest

pytest.importorskip("resource", reason="the caps need a POSIX system")

CAPPED = """
import resource, sys, whyflag
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
try:
    getattr(whyflag, sys.argv[1])(sys.argv[2])
except whyflag.WhyflagError as error:
    print(error)
"""
ENDLESS = gzip.compress(b"a" * 2**26) * 64  # 4 GiB on one line
WIDE = range(200_000)
CASES = {
    "endless line": (ENDLESS, "line is longer than 16 MiB"),
    "long late line": (b"a,b\n" * 10**6 + b"c" * 2**25, "line is longer than 16 MiB"),
    "wide CSV": ((",".join(map(str, WIDE)) + "\n").encode() * 3, "more than 10,000 columns"),
    "new key on each line": (
        b"".join(b'{"k%d":1}\n' % n for n in WIDE),
        "more than 10,000 columns",
    ),
    "wide JSON": (
        b"{" + b",".join(b'"%d":1' % n for n in WIDE) + b"}\n",
        "more than 10,000 columns",
    ),
    "wide ARFF": (b"".join(b"@attribute a%d real\n" % n for n in WIDE), "more than 10,000 columns"),
    "wide Zeek": (b"#fields" + b"\ta" * len(WIDE) + b"\n", "more than 10,000 columns"),
    "deep document": (b"[\n" * 10**6, "nested deeper than 64"),
    "deep line": (b'{"a":1}\n' + b'{"a":' * 10**5 + b"1" + b"}" * 10**5, "nested deeper than 64"),
}


def refusal(function, path):
    command = [sys.executable, "-c", CAPPED, function, path]
    return subprocess.run(
        command,
        capture_output=True,
        text=True,
        check=True,
        env={"POLARS_MAX_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"},
    ).stdout


@pytest.mark.parametrize("case", CASES)
def test_files(write, case):
    content, message = CASES[case]
    assert message in refusal("read", write(content))


def test_model_size(tmp_path):
    with (
        zipfile.ZipFile(tmp_path / "m", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("model.json", "w") as member,
    ):
        for _ in range(33):
            member.write(b" " * 2**24)
    assert "more than 512 MiB" in refusal("load", tmp_path / "m")
