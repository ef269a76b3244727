"""Run the benchmarks, and write each table into docs/benchmarks.md."""

import argparse
import re
import warnings
from importlib import import_module
from pathlib import Path

from benchmarks.measuring import markdown

MODULES = (
    "rules_quality rules_speed reading anomaly_quality anomaly_paper anomaly_speed trust "
    "incidents reports deploying large on_spark everywhere reproduce"
)
TABLES = {
    name: table
    for module in MODULES.split()
    for name, table in import_module(f"benchmarks.{module}").TABLES.items()
}
PAGE = Path(__file__).parent.parent / "docs" / "benchmarks.md"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the public data sets")
    parser.add_argument("tables", nargs="*", help=f"any of {', '.join(TABLES)}; default: all")
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(TABLES):
        parser.error(f"there is no table {min(unknown)!r}")
    warnings.simplefilter("ignore")
    for name in arguments.tables or TABLES:
        table = markdown(list(TABLES[name](arguments.data)))
        print(f"\n{name}\n{table}", flush=True)
        before, start, _, end, after = re.split(
            rf"(?s)(<!-- {name} -->\n)(.*?)(<!-- end -->)", PAGE.read_text(encoding="utf-8")
        )
        PAGE.write_text(f"{before}{start}{table}\n{end}{after}", encoding="utf-8")


if __name__ == "__main__":
    main()
