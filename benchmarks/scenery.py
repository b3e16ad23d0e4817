"""How well `experiment=captions` tells scenery from things. Further arguments go to `train.py`.

    python benchmarks/scenery.py captions.csv runs/scenery

The labels in `scenery.yaml` are model-labelled, apart from the things that are COCO's classes. The
rule was chosen on the half called `chosen_on`. Concepts with no label are not scored.
"""

import argparse
from pathlib import Path

import yaml
from harness import config, made

from wsl.discovery.captions import Captions
from wsl.discovery.scenery import place_concepts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("out", type=Path)
    options, overrides = parser.parse_known_args()
    chosen = ["experiment=captions", "data=table", *overrides]
    experiment = made(Captions, config("train", options.out, options.data, *chosen))
    collection = experiment.concepts.prune(experiment.collection, experiment.extraction)
    placement = place_concepts(collection, experiment.extraction["tokens"], experiment.run.device)
    is_scenery = dict(zip(collection.classes, placement.scenery.tolist(), strict=True))
    print(f"{sum(is_scenery.values())} of {len(is_scenery)} concepts are left out.")
    halves = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text(encoding="utf-8"))
    for half, kinds in halves.items():
        for kind, names in kinds.items():
            found = [name for name in names if name in is_scenery]
            dropped = [name for name in found if is_scenery[name]]
            print(f"{half}, {kind}: {len(dropped)} of {len(found)} left out: {', '.join(dropped)}")


if __name__ == "__main__":
    main()
