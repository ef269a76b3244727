"""The flow formats that whyflag knows, and what their fields are for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Literal

import polars as pl

from whyflag.names import loose
from whyflag.readers.cells import replace_text
from whyflag.readers.options import DateOrder

Role = Literal["feature", "label", "identifier", "address", "time", "bookkeeping", "ignored"]


@dataclass(frozen=True)
class KnownFormat:
    """Field names are separated by spaces, and compared without case, spaces or separators.

    Half of the ``signature`` identifies the format. It holds only measurements, so a table is still
    recognised after its labels and ids are dropped. ``codes`` are categories written as numbers,
    ``optional`` are left out of JSON records when unset, and ``epoch`` gives the microseconds in a
    unit of a numeric time.
    """

    name: str
    signature: str
    roles: Mapping[Role, str]
    codes: str = ""
    optional: Mapping[str, type[pl.DataType]] = field(default_factory=dict)
    epoch: int = 1_000_000
    dates: DateOrder | None = None

    def role_of(self, column: str) -> Role | None:
        return next((role for role, names in self.roles.items() if _among(column, names)), None)

    def is_code(self, column: str) -> bool:
        return _among(column, self.codes)


ZEEK = KnownFormat(
    "Zeek",
    "conn_state orig_bytes resp_bytes orig_pkts resp_pkts id.resp_p",
    {
        "label": "label detailed-label det_label",
        "identifier": "uid id.orig_p tunnel_parents community_id",
        "address": "id.orig_h id.resp_h orig_l2_addr resp_l2_addr",
        "time": "ts",
        "bookkeeping": "_path _write_ts _system_name _node_name",
    },
    codes="ip_proto vlan inner_vlan",
    optional={
        "service": pl.String,
        "duration": pl.Float64,
        "orig_bytes": pl.Int64,
        "resp_bytes": pl.Int64,
        "history": pl.String,
    },
)
KNOWN_FORMATS = (
    ZEEK,
    KnownFormat(
        "Suricata EVE",
        "flow.pkts_toserver flow.pkts_toclient flow.bytes_toserver flow.bytes_toclient",
        {
            "label": "label flow.alerted",
            "identifier": "flow_id parent_id src_port community_id",
            "address": "src_ip dest_ip ether.src_macs ether.dest_macs",
            "time": "flow.start timestamp flow.end",
            "bookkeeping": "event_type host in_iface pcap_cnt pcap_filename flow.reason",
        },
        codes="icmp_type icmp_code response_icmp_type response_icmp_code",
        optional={"app_proto": pl.String},
    ),
    KnownFormat(
        "Argus",
        "TotPkts TotBytes SrcBytes sTos dTos Dir",
        {
            "label": "Label",
            "identifier": "Sport Seq",
            "address": "SrcAddr DstAddr SrcMac DstMac",
            "time": "StartTime LastTime",
            "bookkeeping": "srcUdata dstUdata SrcId Rank",
        },
    ),
    KnownFormat(
        "nfdump",
        "ipkt ibyt opkt obyt flg td",
        {
            "label": "label",
            "identifier": "sp",
            "address": "sa da ismc odmc idmc osmc",
            "time": "ts te tr",
            "bookkeeping": "nh nhb ra eng exid",
        },
        codes="in out sas das svln dvln fwd dir",
    ),
    KnownFormat(
        "CICFlowMeter",
        "Flow_Duration Flow_IAT_Mean Flow_IAT_Std Fwd_IAT_Mean Bwd_IAT_Mean Fwd_PSH_Flags",
        {
            "label": "Label Attempted_Category",
            "identifier": "id Flow_ID Src_Port Source_Port",
            "address": "Src_IP Dst_IP Source_IP Destination_IP External_IP",
            "time": "Timestamp",
        },
        codes="Protocol",
        dates="dmy",
    ),
    KnownFormat(
        "UNSW-NB15",
        "sttl dttl ct_srv_src ct_state_ttl ct_dst_ltm is_sm_ips_ports",
        {
            "label": "label attack_cat",
            "identifier": "id sport",
            "address": "srcip dstip",
            "time": "Stime Ltime",
        },
    ),
    KnownFormat(
        "NetFlow",
        "IN_BYTES IN_PKTS OUT_BYTES OUT_PKTS L4_DST_PORT FLOW_DURATION_MILLISECONDS",
        {
            "label": "Label Attack",
            "identifier": "L4_SRC_PORT DNS_QUERY_ID",
            "address": "IPV4_SRC_ADDR IPV4_DST_ADDR IPV6_SRC_ADDR IPV6_DST_ADDR",
            "time": "FLOW_START_MILLISECONDS FLOW_END_MILLISECONDS",
            "bookkeeping": "Dataset",
        },
        codes="PROTOCOL L7_PROTO ICMP_TYPE ICMP_IPV4_TYPE DNS_QUERY_TYPE",
        epoch=1000,
    ),
    KnownFormat(
        "KDD",
        "src_bytes dst_bytes serror_rate srv_count dst_host_count dst_host_srv_count",
        {
            "label": "label labels class xAttack attack attack_type outcome",
            "bookkeeping": "difficulty difficulty_level level",
        },
    ),
)


def recognise(columns: Sequence[str]) -> KnownFormat | None:
    """Return the format whose signature the columns hold most of, if they hold half."""
    present = set(map(loose, columns))

    def share(known: KnownFormat) -> float:
        names = known.signature.split()
        return sum(loose(name) in present for name in names) / len(names)

    best = max(KNOWN_FORMATS, key=share)
    return best if share(best) >= 0.5 else None


def conform(frame: pl.DataFrame, known: KnownFormat) -> pl.DataFrame:
    """Make a log read the same whether it was written as TSV, CSV or JSON."""
    if known is ZEEK:
        frame = replace_text(frame, {"-": None, "(empty)": ""})
    changed = []
    for column in frame:
        if column.dtype.is_numeric() and known.role_of(column.name) == "time":
            ticks = (column.cast(pl.Float64) * known.epoch).round()
            if ticks.is_between(0, 2**57).all():
                changed.append(ticks.cast(pl.Int64).cast(pl.Datetime("us", "UTC")))
        elif known is ZEEK and _is_zeek_flag(column):
            changed.append(column == "T")
    return frame.with_columns(changed)


def with_optional_fields(frame: pl.DataFrame, known: KnownFormat) -> pl.DataFrame:
    """Add the fields that JSON leaves out if no record has them set."""
    absent = {name: kind for name, kind in known.optional.items() if name not in frame.schema}
    return frame.with_columns(pl.lit(None, kind).alias(name) for name, kind in absent.items())


def _among(column: str, names: str) -> bool:
    return loose(column) in _loose_set(names)


@cache
def _loose_set(names: str) -> frozenset[str]:
    return frozenset(map(loose, names.split()))


def _is_zeek_flag(column: pl.Series) -> bool:
    local = _among(column.name, "local_orig local_resp")
    return local and column.dtype == pl.String and column.is_in(["T", "F"]).all()
