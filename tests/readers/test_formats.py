import bz2
import gzip
import io
import json
import lzma
import zipfile
from contextlib import suppress
from datetime import UTC, datetime

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import whyflag
from tests.mutations import mutations
from whyflag import WhyflagError, read_with_notes
from whyflag.readers.sources import zstd

TABLE = pl.DataFrame(
    {"host": ["a", "b", None], "n": [1, None, 2**40 + 1], "x": [0.1 + 0.2, 2.0, 1e-12]}
)
CSV = TABLE.write_csv().encode()
FIELDS = "ts uid id.resp_p service orig_bytes conn_state local_orig history"
ZEEK = (
    "#separator \\x09\n#empty_field\t(empty)\n#unset_field\t-\n#path\tconn\n"
    + f"#fields {FIELDS}\n".replace(" ", "\t")
    + "#types time string port string count string bool string\n".replace(" ", "\t")
    + "1700000000.250001\tC#1\t80\thttp\t10\tSF\tT\tShAd\n"
    + '1700000001.000000\tC"2\t53\t-\t-\tS0\tF\t(empty)\n'
)
CLOSE = "#close\t2023-11-14-23-00-00\n"
ZEEK_ROWS = [
    (datetime(2023, 11, 14, 22, 13, 20, 250001, UTC), "C#1", 80, "http", 10, "SF", True, "ShAd"),
    (datetime(2023, 11, 14, 22, 13, 21, 0, UTC), 'C"2', 53, None, None, "S0", False, ""),
]
ARFF = """% a comment
@RELATION r
@attribute 'the size' NUMERIC
@attribute kind {0, 'b, c'}
@attribute note string
@data
1.5,0,'it\\'s'
% another
?, 'b, c', "50%"
{0 2, 2 x}
"""


def zipped(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def written(method, **options):
    buffer = io.BytesIO()
    getattr(TABLE, method)(buffer, **options)
    return buffer.getvalue()


CONTAINERS = {
    "gzip": gzip.compress(CSV),
    "zstd": zstd.compress(CSV),
    "bzip2": bz2.compress(CSV),
    "xz": lzma.compress(CSV),
    "zip": zipped(**{"t.csv": CSV, "README.txt": b"About", "__MACOSX/._t.csv": b"\0"}),
    "parquet": written("write_parquet"),
    "gzipped parquet": gzip.compress(written("write_parquet")),
    "arrow": written("write_ipc"),
    "arrow stream": written("write_ipc_stream"),
    "json": written("write_json"),
    "pretty json": json.dumps({"count": 3, "rows": TABLE.to_dicts()}, indent=2).encode(),
    "json columns": json.dumps(TABLE.to_dict(as_series=False)).encode(),
    "json lines": written("write_ndjson"),
    "json lines with BOM and CRLF": b"\xef\xbb\xbf"
    + written("write_ndjson").replace(b"\n", b"\r\n"),
}


@pytest.mark.parametrize("kind", CONTAINERS)
def test_formats_are_recognised_by_content(write, kind):
    assert_frame_equal(
        whyflag.read(write(CONTAINERS[kind], "no-extension")), TABLE, check_exact=True
    )


@pytest.mark.parametrize("kind", ["gzip", "zstd", "bzip2", "xz", "zip", "parquet", "arrow"])
def test_a_truncated_file_is_named_as_such(write, kind):
    with pytest.raises(WhyflagError, match="truncated"):
        whyflag.read(write(CONTAINERS[kind][:-12]))


def test_workbook(write):
    path = write(written("write_excel", position="B3", worksheet="flows"), "book.xlsx")
    assert_frame_equal(whyflag.read(path), TABLE, rel_tol=1e-15, abs_tol=0)
    with pytest.raises(WhyflagError, match="only 'flows'"):
        whyflag.read(path, sheet="other")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (bytes(range(256)) * 9, "binary file"),
        (CSV.decode().encode("utf-16"), "utf-16"),
        (b"", "no rows"),
    ],
)
def test_what_is_no_table(write, content, cause):
    with pytest.raises(WhyflagError, match=cause):
        whyflag.read(write(content))


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CSV))))
    assert_frame_equal(whyflag.read("-"), TABLE)


def test_several_files_match_by_name(write, tmp_path):
    write("code,n,x\n01,1,5\nA,2,6\n", "logs [1]/a.csv")
    write("N ,code,x,more\n3.5,7,7,q\n", "logs [1]/b.csv")
    expected = [("01", 1, 5, None), ("A", 2, 6, None), ("7", 3.5, 7, "q")]
    for paths in (tmp_path / "logs [1]", tmp_path / "*/*.csv", sorted(tmp_path.glob("*/*"))):
        with pytest.warns(whyflag.WhyflagWarning, match="lacks 'more'"):
            assert whyflag.read(paths).rows() == expected
    write("other,table\n1,2\n", "logs [1]/c.csv")
    with pytest.raises(WhyflagError, match="different tables"):
        whyflag.read(tmp_path / "logs [1]")


def test_a_path_is_never_fetched():
    with pytest.raises(WhyflagError, match="no such file"):
        whyflag.read("https://localhost/table.csv")


@pytest.mark.parametrize("text", [ZEEK, ZEEK + CLOSE, ZEEK.replace("\n", "\r\n"), "\ufeff" + ZEEK])
def test_zeek(write, text):
    frame = whyflag.read(write(text))
    assert (frame.columns, frame.rows()) == (FIELDS.split(), ZEEK_ROWS)


def test_zeek_json_reads_like_tsv(write):
    rows = [(row[0].timestamp(), *row[1:]) for row in ZEEK_ROWS]
    records = [
        {k: v for k, v in zip(FIELDS.split(), row, strict=True) if v is not None} for row in rows
    ]
    frame = whyflag.read(write("".join(json.dumps(record) + "\n" for record in records)))
    assert frame.select(FIELDS.split()).rows() == ZEEK_ROWS
    assert frame["duration"].to_list() == [None, None]


def test_zeek_folder_rotation_and_live_end(write, tmp_path):
    write(gzip.compress((ZEEK + CLOSE + ZEEK + CLOSE).encode()), "z/conn.09:00:00-10:00:00.log.gz")
    write(ZEEK + "1700000002.0\tC3\t8", "z/conn.log")
    write("#fields\tquery\n#types\tstring\nx\n", "z/dns.log")
    write("a summary", "z/conn-summary.log")
    reading = read_with_notes(tmp_path / "z")
    assert (reading.frame.rows(), reading.skipped_lines) == (ZEEK_ROWS * 3, 1)
    assert any("half written): line 9" in note.text for note in reading.notes)


def test_zeek_labels_after_spaces_and_escapes(write):
    text = "#fields\ta\tb   label   detailed-label\n#types\tcount\tstring   string   string\n"
    frame = whyflag.read(write(text + "1\tx\\x09y   Malicious   C&C\n2\t-   Benign   -\n"))
    assert frame.rows() == [(1, "x\ty", "Malicious", "C&C"), (2, None, "Benign", None)]


def test_zeek_refuses_text_in_a_count(write):
    with pytest.raises(
        WhyflagError, match="'orig_bytes' is declared as count, but row 1 has 'ten'"
    ):
        whyflag.read(write(ZEEK.replace("\t10\t", "\tten\t")))


def test_arff(write):
    frame = whyflag.read(write(ARFF))
    assert frame.columns == ["the size", "kind", "note"]
    assert frame.rows() == [(1.5, "0", "it's"), (None, "b, c", "50%"), (2, "0", "x")]


def test_suricata_keeps_flows(write):
    event = {"timestamp": "2021-06-06T15:00:00.5+0200", "flow_id": 1, "event_type": "flow"}
    flow = event | {"flow": {"pkts_toserver": 2, "pkts_toclient": 0}}
    lines = [json.dumps(record) for record in (flow | {"event_type": "alert"}, flow, flow)]
    reading = read_with_notes(
        write("\n".join([lines[0], lines[1], "{oops", lines[2], lines[2][:30]]))
    )
    assert (reading.format, reading.skipped_lines) == ("Suricata EVE", 2)
    assert reading.frame["flow.pkts_toserver"].to_list() == [2, 2]


def test_json_below_a_comment_is_not_taken_for_csv(write):
    reading = read_with_notes(write('// export\n{"a":1,"b":2}\n{"a":3,"b":4}\n'))
    assert (reading.frame.rows(), reading.skipped_lines) == ([(1, 2), (3, 4)], 1)


def test_json_keys_that_change_shape(write):
    frame = whyflag.read(write('{"a":1,"b":[1,2]}\n{"a":{"c":true},"b":"x"}\n{"a":NaN}\n'))
    assert frame.rows() == [(1, "1,2", None), (None, "x", True), (None, None, None)]


def test_nfdump_summary(write):
    rows = "ts,td,sa,flg,ipkt,ibyt\n2020-01-01 10:00:00,0.000,10.0.0.1,....S.,1,60\n"
    reading = read_with_notes(
        write(rows + "Summary\nflows,bytes,packets,avg_bps,a,b\n1,60,1,0,0,60\n")
    )
    assert (reading.format, reading.frame.height, reading.skipped_lines) == ("nfdump", 1, 0)


@pytest.mark.parametrize(
    ("text", "known", "carried"),
    [
        ("0,tcp,http,SF" + ",0" * 37 + ",normal.\n", "KDD", ["label"]),
        ("0,udp,other,S0" + ",0" * 37 + ",satan,21\n", "KDD", ["label", "difficulty"]),
        (
            "10.0.0.1,0x000b,10.0.0.2,53,udp,CON" + ",1" * 41 + ",,0\n",
            "UNSW-NB15",
            ["srcip", "sport", "dstip", "Stime", "Ltime", "attack_cat", "Label"],
        ),
        (
            "L4_SRC_PORT,L4_DST_PORT,IN_BYTES,IN_PKTS,Label,Attack\n1,2,3,4,0,Benign\n",
            "NetFlow",
            ["L4_SRC_PORT", "Label", "Attack"],
        ),
        (
            "Sport,Dir,TotPkts,TotBytes,Label\n0x0303,  ->,1,60,flow=x\n",
            "Argus",
            ["Sport", "Label"],
        ),
        (
            "Timestamp,Flow Duration,Flow IAT Mean,Flow IAT Std\n02/03/2018 08:47:38,1,2,3\n",
            "CICFlowMeter",
            ["Timestamp"],
        ),
    ],
)
def test_known_formats(write, text, known, carried):
    reading = read_with_notes(write(text))
    columns = whyflag.Schema.infer(reading.frame).columns
    assert (reading.format, reading.frame.height) == (known, 1)
    assert [column.name for column in columns if column.role != "feature"] == carried


@settings(max_examples=600)
@given(
    st.one_of(
        [
            mutations(sample)
            for sample in (ZEEK.encode(), ARFF.encode(), CSV, CONTAINERS["json lines"])
        ]
    )
)
def test_mutated_files_give_a_result_or_our_error(write, content):
    with suppress(WhyflagError):
        assert isinstance(read_with_notes(write(content)).frame, pl.DataFrame)


SHAPES = {
    "abalone/abalone.data.gz": (4177, 9),
    "adult/adult-test.csv.gz": (16281, 15),
    "adult/adult-train.csv.gz": (32561, 15),
    "argus/CTU-Normal-7-2013-13-07.binetflow.gz": (9797, 17),
    "argus/test5.binetflow.gz": (6725, 16),
    "arrhythmia": (452, 280),
    "bank-marketing": (41188, 21),
    "cic-ids2017-improved": (20610, 91),
    "cic-ids2017/alldays_sample_12k.csv.gz": (12001, 79),
    "cic-ids2017/heads/th1.csv.gz": (1006, 79),
    "cic-ids2017/thursday_webattacks_10180.csv.gz": (10180, 79),
    "cic-ids2017/wednesday_random_2000.csv.gz": (2000, 79),
    "german/german.data.gz": (1000, 21),
    "iot23/CTU-Honeypot-Capture-5-1-labeled.csv.gz": (1374, 23),
    "iot23/CTU-IoT-Malware-Capture-34-1.conn.log.labeled.gz": (23145, 23),
    "iot23/CTU-Malware-Capture-42-1-labeled.csv.gz": (4426, 23),
    "iot23/CTU-Malware-Capture-8-1-labeled.csv.gz": (10403, 23),
    "iot23/*": (39348, 23),
    "kddcup99/kddcup.data_10_percent.gz": (494021, 42),
    "mushroom/agaricus-lepiota.data.gz": (8124, 23),
    "nfdump/test1-malicious.nfdump.csv.gz": (4593, 48),
    "nsl-kdd/KDDTest+.arff.gz": (22544, 42),
    "nsl-kdd/KDDTest+.txt.gz": (22544, 43),
    "nsl-kdd/KDDTrain+.txt.gz": (125973, 43),
    "phoneme/phoneme.csv.gz": (5404, 6),
    "sick/sick.arff.gz": (3772, 30),
    "suricata/test6-malicious.eve.json.gz": (3512, 33),
    "unsw-nb15/*.csv.gz": (82332, 45),
    "zeek/iot23-benign-b1.conn.log.gz": (1209, 21),
    "zeek/slips-horizontal-portscan.conn.log.gz": (41, 21),
    "zeek/slips-test9.conn.json.log.gz": (576, 22),
    "zeek/zat.conn.log.gz": (360, 20),
}


@pytest.mark.parametrize("name", SHAPES)
def test_public_files_need_no_options(data, name):
    reading = read_with_notes(data / name)
    assert (reading.frame.shape, reading.skipped_lines) == (SHAPES[name], 0)
    assert whyflag.check(reading.frame).rows == SHAPES[name][0]


def test_values_agree_with_pandas_and_between_forms(data):
    import pandas as pd

    path = data / "cic-ids2017/thursday_webattacks_10180.csv.gz"
    expected = pl.from_pandas(
        pd.read_csv(path, float_precision="round_trip").rename(columns=str.strip)
    )
    assert_frame_equal(whyflag.read(path), expected, check_exact=True)
    arff, text = (
        whyflag.read(data / f"nsl-kdd/KDDTest+.{kind}.gz")[:, :41] for kind in ("arff", "txt")
    )
    assert_frame_equal(arff.cast(text.schema), text, check_exact=True)
