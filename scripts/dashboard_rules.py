"""Print a Grafana dashboard's queries as a Prometheus rule file, with a group for each panel."""

import argparse
import json
from pathlib import Path
from string import Template

# Values for Grafana's variables. A query that uses any other variable is an error.
VARIABLES = {"cluster_queue": ".*", "__rate_interval": "5m"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dashboard", type=Path)
    dashboard = json.loads(parser.parse_args().dashboard.read_text(encoding="utf-8"))
    groups = [
        {
            "name": panel["title"],
            "rules": [
                {
                    "record": f"panel{panel['id']}:{target['refId']}",
                    "expr": Template(target["expr"]).substitute(VARIABLES),
                }
                for target in panel["targets"]
            ],
        }
        for panel in dashboard["panels"]
    ]
    print(json.dumps({"groups": groups}, indent=2))


if __name__ == "__main__":
    main()
