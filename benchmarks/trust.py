"""How well the classes' trust follows their true CorLoc, in finished runs on sets with true boxes.

python benchmarks/trust.py runs/domains/*/tags
"""

import argparse
import json
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from wsl.discovery.objects.trust import FAILED, GOOD

POOR = 0.3  # the CorLoc under which a class must not be called good


def classes_of(run: Path) -> list[tuple[float, float]]:
    metrics = json.loads((run / "metrics.json").read_text())
    names = [key.removeprefix("corloc/") for key in metrics if key.startswith("corloc/")]
    return [(metrics[f"trust/{name}"], metrics[f"corloc/{name}"]) for name in names]


def report(trust: np.ndarray, corloc: np.ndarray) -> None:
    print(f"Over {len(trust)} classes: Spearman {spearmanr(trust, corloc)[0]:.2f}")
    grades = np.digitize(trust, [FAILED, GOOD])
    for grade, name in enumerate((f"under {FAILED}", "between", f"from {GOOD}")):
        if len(own := corloc[grades == grade]):
            mean, poor = 100 * own.mean(), (own < POOR).sum()
            print(f"Trust {name}: {len(own)} classes, CorLoc {mean:.0f}, {poor} of them poor")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, nargs="+")
    report(*np.concatenate([classes_of(run) for run in parser.parse_args().runs]).T)


if __name__ == "__main__":
    main()
