import csv
import io
import math
from datetime import UTC, datetime

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import whyflag
from whyflag import ReadOptions, WhyflagError, read_with_notes

CLEAN = "host,bytes,rate\nweb,1200,0.5\ndb,34,12.25\nweb,5600,3.75\nmail,7,1500.5\n"
ROWS = [("web", 1200, 0.5), ("db", 34, 12.25), ("web", 5600, 3.75), ("mail", 7, 1500.5)]
HEADER, *LINES = CLEAN.splitlines(keepends=True)
SAME_TABLE = {
    "clean": CLEAN,
    "BOM": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "CR CR LF": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " "),
    "aligned": "".join(" " + line.replace(",", "    ") for line in CLEAN.splitlines(True)),
    "space after separator": CLEAN.replace(",", ", "),
    "spaces around separator": CLEAN.replace(",", " , "),
    "quoted after a space": CLEAN.replace(",", '", "').replace("\n", '"\n"').join('"\n')[:-2],
    "title": "Flows of March\n\n" + CLEAN,
    "title with separators": "Flows of March,,\n,,\n" + CLEAN,
    "export details": "Exported by,someone\nRows,4\n\n" + CLEAN,
    "units": HEADER + ",B,B/s\n" + "".join(LINES),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": HEADER + "\n" + LINES[0] + ",,\n   \n" + "".join(LINES[1:]) + "\n\n",
    "repeated header": HEADER + "".join(LINES[:2]) + HEADER + "".join(LINES[2:]),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in rows": HEADER + "".join(LINES).replace("\n", ",\n"),
    "trailing separator in header": HEADER.replace("\n", ",\n") + "".join(LINES),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands commas": CLEAN.replace("1200", '"1,200"').replace("1500.5", '"1,500.5"'),
    "thousands points": "host;bytes;rate\nweb;1.200;0,5\ndb;34;12,25\nweb;5.600;3,75\n"
    "mail;7;1.500,5\n",
    "thousands spaces": CLEAN.replace("1200", "1\u00a0200"),
    "currency": CLEAN.replace("1200", "$1200").replace(",34", ",$34").replace("0.5\nd", "0.5%\nd"),
    "totals": CLEAN + "Total,6841,1517\n",
    "hex": CLEAN.replace("1200", "0x04b0"),
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_forms_of_one_table(write, form):
    reading = read_with_notes(write(SAME_TABLE[form]))
    assert reading.frame.schema == {"host": pl.String, "bytes": pl.Int64, "rate": pl.Float64}
    assert reading.frame.rows() == ROWS
    assert reading.skipped_lines == 0


def notes(reading):
    return " ".join(note.text for note in reading.notes)


def test_every_spelling_of_missing_is_counted(write):
    cells = ["1.5", "Infinity", "-inf", "NaN", "?", "-", "NA", "", "#N/A"]
    reading = read_with_notes(write("n,x\n" + "".join(f"{n},{c}\n" for n, c in enumerate(cells))))
    assert reading.frame["x"].to_list() == [1.5, math.inf, -math.inf] + [None] * 6
    assert "6 cells with no value: 'x' (6)" in notes(reading)


def test_markers_stay_text_among_text(write):
    frame = whyflag.read(write("n,country\n1,NA\n2,-\n3,DE\n4,?\n"))
    assert frame["country"].to_list() == ["NA", "-", "DE", "?"]


@pytest.mark.parametrize(("late", "value"), [("0.5", 0.5), ("?", None), ("abc", "abc")])
def test_a_change_after_a_million_integers(write, late, value):
    column = whyflag.read(write("a,b\n" + "16777217,1\n" * 1_000_000 + f"{late},1\n"))["a"]
    assert (len(column), int(column[0]), column[-1]) == (1_000_001, 2**24 + 1, value)


def test_codes_addresses_and_long_ids_keep_their_spelling(write):
    rows = [("007", "192.168.100.113", "9" * 22), ("010", "172.217.168.206", "8" * 22)]
    text = "zip;ip;id\n" + "".join(";".join(row) + "\n" for row in rows)
    assert whyflag.read(write(text)).rows() == rows


def test_names_are_stripped_and_made_unique(write):
    frame = whyflag.read(write(" a , a,a.1,,b\n1,2,3,4,5\n6,7,8,9,0\n"))
    assert frame.columns == ["a", "a.2", "a.1", "column_4", "b"]


@pytest.mark.parametrize(
    ("text", "columns", "height"),
    [
        ("1,2.5,x\n3,4.5,y\n5,6.5,x\n", ["column_1", "column_2", "column_3"], 3),
        ("p,x\ne,x\np,b\ne,b\n", ["column_1", "column_2"], 4),
        ("?,a\n1,b\n2,a\n", ["column_1", "column_2"], 3),
        ("kind,cap\ne,x\np,b\n", ["kind", "cap"], 2),
        ("0,1,2\n5.5,3,7\n2.5,1,9\n", ["0", "1", "2"], 2),
        ("land,2019,2020\nFR,3,7\nDE,1,9\n", ["land", "2019", "2020"], 2),
        ('"a","b"\n"r1",3,7\n"r2",1,9\n', ["column_1", "a", "b"], 2),
        ("city\nNew York\nLos Angeles\nSan Jose\n", ["city"], 3),
        ("price\n1,5\n2,25\n3,5\n", ["price"], 3),
        ("a,b\n", ["a", "b"], 0),
    ],
)
def test_header_detection_loses_no_row(write, text, columns, height):
    frame = whyflag.read(write(text))
    assert (frame.columns, frame.height) == (columns, height)


def test_options_override_detection(write):
    assert whyflag.read(write("1,2\n3,4\n"), header=True).to_dicts() == [{"1": 3, "2": 4}]
    assert whyflag.read(write("a,b\n3,4\n"), header=False).rows() == [("a", "b"), ("3", "4")]
    assert whyflag.read(write("a:b\n3:4\n"), separator=":").rows() == [(3, 4)]
    assert whyflag.read(write("x,y\na,b\n3,4\n"), skip_lines=1).columns == ["a", "b"]
    assert whyflag.read(write("a,b\n1.10,4\n"), text="a").rows() == [("1.10", 4)]
    assert whyflag.read(write(CLEAN.encode("utf-16")), encoding="utf-16").rows() == ROWS


@pytest.mark.parametrize(
    ("text", "point", "comma"),
    [('a,b\n"1,234",x\n5,y\n', 1234, 1.234), ("a;b\n1.234;x\n5;y\n", 1.234, 1234)],
)
def test_an_ambiguous_mark_asks_for_the_option(write, text, point, comma):
    with pytest.raises(WhyflagError, match=r"column 'a' has '1.234' in row 1.*--decimal"):
        whyflag.read(write(text))
    assert whyflag.read(write(text), decimal=".")["a"][0] == point
    assert whyflag.read(write(text), decimal=",")["a"][0] == comma


@pytest.mark.parametrize(
    "spelling",
    [
        "2024-03-25 14:30:00",
        "2024-03-25T14:30:00.000",
        "2024/03/25 14:30",
        "25/03/2024 14:30",
        "3/25/2024 2:30 PM",
        "3/25/24 14:30",
        "25.03.2024 14:30:00",
        "25-Mar-2024 14:30",
        "March 25, 2024 2:30:00 PM",
    ],
)
def test_spellings_of_a_time(write, spelling):
    assert whyflag.read(write(f"when;n\n{spelling};1\n"))["when"][0] == datetime(
        2024, 3, 25, 14, 30
    )


def test_offsets_become_utc(write):
    frame = whyflag.read(write("t,n\n2024-03-25T16:30:00+0200,1\n2024-03-25T14:30:00Z,2\n"))
    assert frame["t"].to_list() == [datetime(2024, 3, 25, 14, 30, tzinfo=UTC)] * 2


def test_an_ambiguous_date_is_not_guessed(write):
    path = write("day,n\n01/02/2024,1\n")
    with pytest.warns(whyflag.WhyflagWarning, match="--dates dmy"):
        assert whyflag.read(path)["day"][0] == "01/02/2024"
    assert whyflag.read(path, dates="dmy")["day"][0] == datetime(2024, 2, 1)
    later = write("day,n\n01/30/2024,1\n", "later.csv")
    assert whyflag.read([path, later])["day"][0] == datetime(2024, 1, 2)


def test_ragged_lines_are_skipped_and_numbered(write):
    reading = read_with_notes(
        write(HEADER + LINES[0] + "db,1\n" + "a,1,2,3\n" + "".join(LINES[1:]))
    )
    assert reading.frame.rows() == ROWS
    assert reading.skipped_lines == 2
    assert "line 3, 4." in notes(reading)


@pytest.mark.parametrize("last", ["7", "7,", "7,BEN", '7,"BENIGN'])
def test_a_half_written_last_line_is_not_a_row(write, last):
    reading = read_with_notes(write("n,label\n" + "5,BENIGN\n" * 30 + last))
    assert (reading.frame.height, reading.skipped_lines) == (30, 1)
    assert "half written): line 32" in notes(reading)


def test_stray_quotes_swallow_no_line(write):
    frame = whyflag.read(write('n,what\n1,5" disk\n2,b\n3,3" disk\n4,"open\n5,c\n'))
    assert frame["what"].to_list() == ['5" disk', "b", '3" disk', '"open', "c"]


def test_bytes_are_replaced_and_counted(write):
    frame = whyflag.read(write(b"n,Label\n1,Web Attack \x96 XSS\n2,BENIGN\n"))
    assert frame["Label"][0] == "Web Attack \ufffd XSS"
    (finding,) = [f for f in whyflag.check(frame, "Label") if f.kind == "replaced bytes"]
    assert "'Label' (1)" in finding.message


def test_only_the_label_has_its_spellings_merged(write):
    path = write("n,history,y\n1,S,BENIGN\n2,s,Benign.\n3,S ,BENIGN \n4,S,BENIGN\n5,S,dos\n")
    reading = read_with_notes(path, label="y")
    assert reading.frame["history"].to_list() == ["S", "s", "S ", "S", "S"]
    assert reading.frame["y"].to_list() == ["BENIGN"] * 4 + ["dos"]
    assert notes(reading).count("Merged the label") == 2


def test_bad_options_are_named():
    for option in ({"separator": "ab"}, {"encoding": "klingon"}, {"decimal": ";"}):
        with pytest.raises(WhyflagError, match=next(iter(option))):
            ReadOptions(**option)


WORDS = st.text('xyzé;,|\t"#\n ', max_size=6).map(lambda middle: f"w{middle}w")
CELLS = {
    "text": WORDS,
    "int": st.integers(-(2**62), 2**62),
    "float": st.floats(allow_nan=False).filter(lambda x: not x.is_integer()),
}


@given(
    st.data(),
    st.lists(st.sampled_from(list(CELLS)), min_size=1, max_size=4),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["", "\ufeff", "A title\n\n"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_random_tables_read_back(tmp_path, draws, kinds, separator, end, top, quoting):
    row = st.tuples(st.just(0.5), *(st.none() | CELLS[kind] for kind in kinds))
    rows = draws.draw(st.lists(row, min_size=3, max_size=12))
    names = [f"name {at}" for at in range(len(kinds) + 1)]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=end, quoting=quoting)
    writer.writerow(names)
    for cells in rows:
        writer.writerow(cells)
        writer.writerows(draws.draw(st.sampled_from([[], [], [[]], [names]])))
    (tmp_path / "t").write_bytes((top + text.getvalue()).encode())
    reading = read_with_notes(tmp_path / "t")
    assert (reading.frame.columns, reading.frame.rows(), reading.skipped_lines) == (names, rows, 0)
