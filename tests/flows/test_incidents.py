# ruff: noqa: E501
import datetime as dt
import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import whyflag
from benchmarks.incidents import LOGS, first_hit
from benchmarks.splicing import ATTACKS, benign, splice
from whyflag import WhyflagError
from whyflag.flows import words
from whyflag.flows.flows import Flows
from whyflag.flows.log import CONVERSATION, FlowLog
from whyflag.flows.simulation import simulate_flows, write_zeek
from whyflag.flows.views import Views
from whyflag.table.parts import Parts

pytestmark = pytest.mark.filterwarnings("ignore::whyflag.WhyflagWarning")
NOON = dt.datetime(2026, 1, 5, 12, tzinfo=dt.UTC)
# One answered flow of 1.5 s and one refused, in each format.
FORMATS = {
    "argus": """StartTime,Dur,Proto,SrcAddr,Sport,Dir,DstAddr,Dport,State,sTos,dTos,TotPkts,TotBytes,SrcBytes,SrcPkts
2026/01/05 11:00:00.0,0.0,man,0,0,,0,0,STA,,,0,0,0,0
2026/01/05 12:00:00.0,1.5,tcp,10.0.0.1,50000,->,10.0.0.2,0x0050,FSPA_FSPA,0,0,9,700,200,5
2026/01/05 12:00:09.0,0.0,tcp,10.0.0.1,50001,->,10.0.0.2,81,S_RA,0,0,2,100,60,1
""",
    "nfdump": """ts,te,td,sa,da,sp,dp,pr,flg,ipkt,ibyt,opkt,obyt
2026-01-05 12:00:00,2026-01-05 12:00:01,1.5,10.0.0.2,10.0.0.1,80,50000,TCP,...AP.SF,4,500,0,0
2026-01-05 12:00:00,2026-01-05 12:00:01,1.5,10.0.0.1,10.0.0.2,50000,80,TCP,...AP.SF,5,200,0,0
2026-01-05 12:00:09,2026-01-05 12:00:09,0.0,10.0.0.2,10.0.0.1,81,50001,TCP,...A.R..,1,40,0,0
2026-01-05 12:00:09,2026-01-05 12:00:09,0.0,10.0.0.1,10.0.0.2,50001,81,TCP,......S.,1,60,0,0
""",
    "netflow": """FLOW_START_MILLISECONDS,IPV4_SRC_ADDR,L4_SRC_PORT,IPV4_DST_ADDR,L4_DST_PORT,PROTOCOL,IN_BYTES,IN_PKTS,OUT_BYTES,OUT_PKTS,FLOW_DURATION_MILLISECONDS,SERVER_TCP_FLAGS
1767614400000,10.0.0.1,50000,10.0.0.2,80,6,200,5,500,4,1500,27
1767614409000,10.0.0.1,50001,10.0.0.2,81,6,60,1,40,1,0,20
""",
    "cic": """Src IP,Src Port,Dst IP,Dst Port,Protocol,Timestamp,Flow Duration,Tot Fwd Pkts,Tot Bwd Pkts,TotLen Fwd Pkts,TotLen Bwd Pkts,Flow IAT Mean,Flow IAT Std
10.0.0.1,50000,10.0.0.2,80,6,05/01/2026 12:00:00,1500000,5,4,200,500,1,1
10.0.0.1,50001,10.0.0.2,81,6,05/01/2026 12:00:09,0,1,0,60,0,1,1
""",
    "suricata": "\n".join(
        json.dumps(
            {
                "timestamp": "2026-01-05T15:00:00.000000+0100",
                "event_type": "flow",
                "src_ip": "10.0.0.1",
                "dest_ip": "10.0.0.2",
                "dest_port": port,
                "proto": "TCP",
                "tcp": {"tcp_flags_tc": flags},
                "flow": {
                    "start": f"2026-01-05T13:00:0{second}.000000+0100",
                    "age": 1.5,
                    "pkts_toserver": 5,
                    "pkts_toclient": 4,
                    "bytes_toserver": 200,
                    "bytes_toclient": 500,
                },
            }
        )
        for port, flags, second in ((80, "1b", 0), (81, "14", 9))
    )
    + "\n",
}


@pytest.fixture(scope="module")
def day():
    return simulate_flows(8000, seed=3)


@pytest.fixture(scope="module")
def found(day):
    return whyflag.incidents(day)


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_flows(name, write):
    log = FlowLog.of(whyflag.read(write(FORMATS[name])))
    first = log.flows.select(
        "time", *CONVERSATION, "duration", "^(bytes|packets)_out$", "bytes_in", "packets_in"
    ).row(0)
    assert first == (NOON, "10.0.0.1", "10.0.0.2", "tcp", 80, 1.5, 200, 5, 500, 4)
    assert log.flows["source", "port", "failed"].rows() == [
        ("10.0.0.1", 80, False),
        ("10.0.0.1", 81, True),
    ]
    assert log.unscored == ({"management records": 1} if name == "argus" else {})


def test_time_zones_icmp_and_named_fields(write):
    table = pl.DataFrame(
        {
            "when": [NOON.replace(tzinfo=None), None],
            "who": "ann",
            "what": "db",
            "protocol": 1,
            "port": 8,
        }
    )
    fields = {"time": "when", "source": "who", "destination": "what"}
    log = FlowLog.of(table, fields, "Asia/Tokyo")
    assert log.flows["time", "protocol", "port"].rows() == [
        (NOON - dt.timedelta(hours=9), "icmp", None)
    ]
    assert log.unscored == {"rows with no time or address": 1}
    assert (
        whyflag.incidents(table, fields=fields)
        .table["reason"][0]
        .startswith("ann made 1 flow to db")
    )
    with pytest.raises(WhyflagError, match="--timezone Mars"):
        FlowLog.of(table, fields, "Mars")
    with pytest.raises(WhyflagError, match="--field time=COL"):
        whyflag.incidents(table)


def test_views_agree_with_pandas(day):
    views, table = Views.of(Flows.of(Parts.of(day.reverse()))), day.to_pandas()
    table["failed"], table["door"] = (
        table["conn_state"] != "SF",
        table["proto"] + table["id.resp_p"].astype(str),
    )
    hours = table.groupby(["id.orig_h", table["ts"] // 3600]).agg(
        flows=("ts", "size"),
        destinations=("id.resp_h", "nunique"),
        ports=("door", "nunique"),
        failed_share=("failed", "mean"),
        bytes_out=("orig_bytes", "sum"),
    )
    assert views.source.filter(window="hour")[list(hours)].to_numpy() == pytest.approx(
        hours.to_numpy()
    )
    assert (
        views.conversation["flows"].to_list()
        == table.groupby(["id.orig_h", "id.resp_h", "proto", "id.resp_p"]).size().tolist()
    )


def test_planted_attacks_come_first_and_each_conversation_once(day, found):
    for attack in set(day["label"]) - {"benign"}:
        assert first_hit(found.rows, (day["label"] == attack).to_numpy()) <= 8
    keys = [
        set(day[rows]["id.orig_h", "id.resp_h", "proto", "id.resp_p"].rows()) for rows in found.rows
    ]
    assert sum(map(len, keys)) == len(set().union(*keys))
    for table in (found.table, whyflag.incidents(simulate_flows()).table):
        assert set(table["view"][:20]) == {"flow", "conversation", "source"}


def test_what_an_incident_says_can_be_recounted(day, found):
    for incident, rows in zip(found.table.to_dicts(), found.rows, strict=True):
        flows, text = day[rows], incident["reason"]
        assert incident["flows"] == len(flows)
        assert incident["first_seen"].timestamp() == pytest.approx(flows["ts"].min(), abs=1e-5)
        assert set(incident["example_ids"].split()) <= set(flows["uid"])
        counts = {
            r"made ([\d,]+) flow": len(flows),
            r"^\S+ (?:tried|contacted) ([\d,]+) ports": flows["proto", "id.resp_p"].n_unique(),
            r"^[^;]*?([\d,]+) destinations (?:on|over)": flows["id.resp_h"].n_unique(),
            r"^([\d,]+) sources": flows["id.orig_h"].n_unique(),
        }
        for pattern, count in counts.items():
            assert re.findall(pattern, text) in ([], [f"{count:,}"]), text
        assert re.findall(r"(\d+%) went", text) in (
            [],
            [words.share((flows["conn_state"] != "SF").mean())],
        )
        assert re.findall(r"(?:It|They) sent (.*?) and", text) in (
            [],
            [words.size(flows["orig_bytes"].sum())],
        )
    (scan,) = found.table.filter(pl.col("port").is_null(), source="10.0.1.41").to_dicts()
    window, most = re.search(
        r"In one (\w+) .* no other source tried more than (\d+) ports", scan["reason"]
    ).groups()
    others = day.filter(pl.col("id.orig_h") != "10.0.1.41").group_by(
        "id.orig_h", pl.col("ts") // {"minute": 60, "hour": 3600, "day": 86400}[window]
    )
    assert others.agg(n=pl.struct("proto", "id.resp_p").n_unique())["n"].max() == int(most)


def test_order_labels_library_and_saving_change_nothing(day, found, tmp_path):
    shuffled = day.drop("label").sample(fraction=1, shuffle=True, seed=0).to_pandas()
    assert (
        whyflag.incidents(shuffled)
        .table.drop("example_rows")
        .equals(found.table.drop("example_rows"))
    )
    table, model = found
    whyflag.save(model, tmp_path / "m")
    assert whyflag.load(tmp_path / "m").find(day).table.equals(table)
    assert all(detector.features_ for detector in model.detectors_.values())


def test_an_attack_that_is_most_of_the_log_still_shows(day):
    good, flood = day.filter(label="benign")[:1500], day.filter(label="flood")
    for attack in (
        pl.concat([flood] * 40),
        pl.concat([flood] * 40).with_columns(pl.int_range(pl.len()).alias("id.resp_p")),
    ):
        log = pl.concat([good, attack])
        assert first_hit(whyflag.incidents(log).rows, (log["label"] == "flood").to_numpy()) == 1


def test_a_baseline(day):
    good = simulate_flows(8000, seed=4).filter(label="benign")
    assert "Nothing stands out" in whyflag.incidents(day.filter(label="benign"), good).summary()
    found = whyflag.incidents(day, good)
    standing = [
        day[rows]["label"].mode()[0]
        for rows, out in zip(found.rows, found.table["stands_out"], strict=True)
        if out
    ]
    assert "benign" not in standing
    assert len(standing) >= 3
    assert "not in the baseline" in found.table["reason"][0]


def test_known_good_traffic_is_hidden_and_counted(day, write):
    lines = (
        "\ufeff# scanners\r\n10.0.1.41\r\n10.0.1.0/24, 10.0.0.2, udp/53  # DNS\r\n* 3389 TCP\r\n"
    )
    found = whyflag.incidents(day, known_good=write(lines))
    hidden = day.filter(
        (pl.col("id.orig_h") == "10.0.1.41") | pl.col("id.resp_p").is_in([53, 3389])
    )
    assert found.hidden == len(hidden)
    assert not set(day[np.concatenate(found.rows)]["uid"]) & set(hidden["uid"])
    with pytest.raises(WhyflagError, match="line 2"):
        whyflag.incidents(day, known_good=["53", "example.org"])


def test_states_in_words():
    assert (
        words.state("REJ", "Sr") == "was refused (the source sent SYN; the destination sent reset)"
    )
    assert [words.share(p) for p in (0, 0.001, 0.999, 1)] == ["0%", "1%", "99%", "100%"]


def test_the_commands_on_a_flow_log(run, day):
    write_zeek(day, Path("conn.log"))
    status, out, _ = run("anomalies", "conn.log", "--label", "label", "--normal", "benign")
    assert (status, "The first attack is incident 1" in out) == (0, True)
    assert pl.read_csv("whyflag-out/incidents.csv").columns[:11] == [
        "rank",
        "view",
        *CONVERSATION,
        "flows",
        "first_seen",
        "last_seen",
        "score",
        "reason",
    ]
    day.drop("ts").write_csv("timeless.csv")
    status, out, errors = run("anomalies", "timeless.csv")
    assert "no field for time, so single rows are scored" in errors
    assert "Row " in out
    good = simulate_flows(3000, seed=9).filter(label="benign")
    good.write_csv("good.csv")
    summary = json.loads(
        run(
            "rules",
            "conn.log",
            "--label",
            "label",
            "--normal",
            "benign",
            "--benign",
            "good.csv",
            "--json",
        )[1]
    )
    model = whyflag.load("whyflag-out/model.whyflag")
    assert "random" not in summary["split"] or "conversations" in summary["split"]
    assert model.schema_.by_name["id.resp_p"].kind == "category"
    assert summary["false_alerts"]["flows"] == (model.predict(good) != "benign").sum()
    assert all(
        0 < s["hosts"] <= s["conversations"] <= rule.training.rows
        for s, rule in zip(summary["supports"], model.rules_, strict=True)
    )


@pytest.mark.parametrize("name", [name for name in LOGS if "42" not in name])
def test_real_attacks_are_in_the_first_three(data, name):
    log = whyflag.read(data / LOGS[name][0])
    rows = whyflag.incidents(log).rows
    assert (
        max(
            first_hit(rows, mask.to_numpy())
            for mask in log.select(**LOGS[name][1]).fill_null(False)
        )
        <= 3
    )


@pytest.mark.parametrize("attack", ATTACKS)
def test_spliced_attacks_are_in_the_first_ten(data, attack):
    log, planted = splice(benign(data, "IoT-23 honeypot 5-1"), attack, 100)
    assert first_hit(whyflag.incidents(log).rows, planted) <= 10
