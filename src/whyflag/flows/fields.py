"""What each field of a flow log means, for every format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from whyflag.errors import WhyflagError, listing
from whyflag.names import find_column, match_names
from whyflag.table.formats import recognise

NEEDED = ("time", "source", "destination")
ROLES = (
    *NEEDED,
    *["source_port", "port", "protocol", "duration", "bytes_out", "bytes_in", "bytes"],
    *["packets_out", "packets_in", "packets", "state", "history", "id"],
)


@dataclass(frozen=True)
class Layout:
    """``names`` has, for each role, the fields that may hold it, with ``_`` for any separator.

    ``bytes`` and ``packets`` count both directions. ``seconds`` is the unit of the duration. A
    state that matches ``refused`` was answered only by a reset. A ``one_way`` log has a record for
    each direction, and its state is the TCP flags.
    """

    names: Mapping[str, str] = field(default_factory=dict)
    seconds: float = 1.0
    refused: str = "^REJ$"
    one_way: bool = False


LAYOUTS = {
    "Zeek": Layout(
        {
            "time": "ts",
            "source": "id.orig_h",
            "destination": "id.resp_h",
            "source_port": "id.orig_p",
            "port": "id.resp_p",
            "protocol": "proto",
            "duration": "duration",
            "bytes_out": "orig_bytes",
            "bytes_in": "resp_bytes",
            "packets_out": "orig_pkts",
            "packets_in": "resp_pkts",
            "state": "conn_state",
            "history": "history",
            "id": "uid",
        }
    ),
    "Suricata EVE": Layout(
        {
            "time": "flow.start",
            "source": "src_ip",
            "destination": "dest_ip",
            "source_port": "src_port",
            "port": "dest_port",
            "protocol": "proto",
            "duration": "flow.age",
            "bytes_out": "flow.bytes_toserver",
            "bytes_in": "flow.bytes_toclient",
            "packets_out": "flow.pkts_toserver",
            "packets_in": "flow.pkts_toclient",
            "state": "tcp.tcp_flags_tc",
            "id": "flow_id",
        },
        refused="^[01]?4$",
    ),
    "Argus": Layout(
        {
            "time": "StartTime",
            "source": "SrcAddr",
            "destination": "DstAddr",
            "source_port": "Sport",
            "port": "Dport",
            "protocol": "Proto",
            "duration": "Dur",
            "bytes_out": "SrcBytes",
            "bytes_in": "DstBytes",
            "bytes": "TotBytes",
            "packets_out": "SrcPkts",
            "packets_in": "DstPkts",
            "packets": "TotPkts",
            "state": "State",
        },
        refused="^S_RA?$",
    ),
    "nfdump": Layout(
        {
            "time": "ts",
            "source": "sa",
            "destination": "da",
            "source_port": "sp",
            "port": "dp",
            "protocol": "pr",
            "duration": "td",
            "bytes_out": "ibyt",
            "bytes_in": "obyt",
            "packets_out": "ipkt",
            "packets_in": "opkt",
            "state": "flg",
        },
        refused="_A?R$",
        one_way=True,
    ),
    "CICFlowMeter": Layout(
        {
            "time": "Timestamp",
            "source": "Src_IP Source_IP",
            "destination": ("Dst_IP Destination_IP"),
            "source_port": "Src_Port Source_Port",
            "port": "Dst_Port Destination_Port",
            "protocol": "Protocol",
            "duration": "Flow_Duration",
            "bytes_out": "Total_Length_of_Fwd_Packet Total_Length_of_Fwd_Packets TotLen_Fwd_Pkts",
            "bytes_in": "Total_Length_of_Bwd_Packet Total_Length_of_Bwd_Packets TotLen_Bwd_Pkts",
            "packets_out": "Total_Fwd_Packet Total_Fwd_Packets Tot_Fwd_Pkts",
            "packets_in": "Total_Bwd_packets Total_Backward_Packets Tot_Bwd_Pkts",
            "id": "Flow_ID",
        },
        seconds=1e-6,
    ),
    "UNSW-NB15": Layout(
        {
            "time": "Stime",
            "source": "srcip",
            "destination": "dstip",
            "source_port": "sport",
            "port": "dsport",
            "protocol": "proto",
            "duration": "dur",
            "bytes_out": "sbytes",
            "bytes_in": "dbytes",
            "packets_out": "Spkts",
            "packets_in": "Dpkts",
            "state": "state",
        }
    ),
    "NetFlow": Layout(
        {
            "time": "FLOW_START_MILLISECONDS",
            "source": "IPV4_SRC_ADDR IPV6_SRC_ADDR",
            "destination": "IPV4_DST_ADDR IPV6_DST_ADDR",
            "source_port": "L4_SRC_PORT",
            "port": "L4_DST_PORT",
            "protocol": "PROTOCOL",
            "duration": "FLOW_DURATION_MILLISECONDS",
            "bytes_out": "IN_BYTES",
            "bytes_in": "OUT_BYTES",
            "packets_out": "IN_PKTS",
            "packets_in": "OUT_PKTS",
            "state": "SERVER_TCP_FLAGS",
        },
        seconds=1e-3,
        refused="^(4|20)$",
    ),
}


def find_fields(
    columns: Sequence[str], given: Mapping[str, str] | None = None
) -> tuple[dict[str, str], Layout]:
    """Return the column of each role that the table has. In an unknown format, a column that is
    named like a role has it."""
    known = recognise(columns)
    layout = LAYOUTS.get(known.name if known else "", Layout({role: role for role in ROLES}))
    found = {}
    for role, names in layout.names.items():
        if matches := match_names(names.split(), columns):
            found[role] = next(iter(matches.values()))
    for role, name in (given or {}).items():
        if role not in ROLES:
            raise WhyflagError(
                f"There is no field role {role!r}. The roles are {listing(ROLES, 20)}."
            )
        found[role] = find_column(name, columns, f"field {role}")
    return found, layout


def lacking(columns: Sequence[str], given: Mapping[str, str] | None = None) -> list[str]:
    """Return the roles that the table would need to be a flow log."""
    found, _ = find_fields(columns, given)
    return [role for role in NEEDED if role not in found]
