"""The columns of public data sets whose files have no header."""

import re

_RATES = "serror_rate srv_serror_rate rerror_rate srv_rerror_rate"
_HOST = "count srv_count same_srv_rate diff_srv_rate same_src_port_rate srv_diff_host_rate"
_KDD = (
    "duration protocol_type service flag src_bytes dst_bytes land wrong_fragment urgent hot "
    "num_failed_logins logged_in num_compromised root_shell su_attempted num_root "
    "num_file_creations num_shells num_access_files num_outbound_cmds is_host_login "
    f"is_guest_login count srv_count {_RATES} same_srv_rate diff_srv_rate srv_diff_host_rate "
    + " ".join(f"dst_host_{name}" for name in f"{_HOST} {_RATES}".split())
    + " label difficulty"
)
_UNSW = (
    "srcip sport dstip dsport proto state dur sbytes dbytes sttl dttl sloss dloss service Sload "
    "Dload Spkts Dpkts swin dwin stcpb dtcpb smeansz dmeansz trans_depth res_bdy_len Sjit Djit "
    "Stime Ltime Sintpkt Dintpkt tcprtt synack ackdat is_sm_ips_ports ct_state_ttl "
    "ct_flw_http_mthd is_ftp_login ct_ftp_cmd ct_srv_src ct_srv_dst ct_dst_ltm ct_src_ltm "
    "ct_src_dport_ltm ct_dst_sport_ltm ct_dst_src_ltm attack_cat Label"
)
_IPV4 = r"\d+\.\d+\.\d+\.\d+"
# The names, the widths that occur, and what the first fields of a row look like.
_LAYOUTS = (
    (_KDD, (41, 42, 43), r"\d+ (tcp|udp|icmp) \w+ (OTH|REJ|RST[OR]|RSTOS0|S[0-3FH]) "),
    (_UNSW, (49,), rf"{_IPV4} \S+ {_IPV4} \S+ [a-z]\S* [A-Za-z]+ "),
)


def known_names(rows: list[list[str]]) -> list[str] | None:
    """Name the columns if these are rows of KDD99, NSL-KDD or UNSW-NB15's raw files."""
    for names, widths, start in _LAYOUTS:
        if rows and len(rows[0]) in widths:
            lines = (" ".join(cell.strip() for cell in row[:8]) for row in rows)
            if 2 * sum(bool(re.match(start, line)) for line in lines) > len(rows):
                return names.split()[: len(rows[0])]
    return None
