"""All methods and peers on real labelled scenes, as ARI.

    python benchmarks/real_scenes.py SCENES [unsupervised scribbles stability]

SCENES is a folder with a MANIFEST.json: see ``peers.load_scene``.
"""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from harness import print_table, timed
from peers import PEERS, dabs, load_scene, random_forest, scores

import napari_treecut as tc


@dataclass
class Scene:
    name: str
    kind: str
    count: int
    image: np.ndarray
    truth: np.ndarray
    valid: np.ndarray

    def run(self, method, turn=np.asarray, **options):
        image, valid = turn(self.image), turn(self.valid)
        return method(image, channel_axis=-1, mask=valid, **options)

    def ari(self, labels):
        return round(scores(labels, self.truth)[1], 3)


def load(folder):
    entries = json.loads((folder / "MANIFEST.json").read_text())
    return [
        Scene(
            Path(e["path"]).parent.name,
            e["kind"],
            e["n_classes"],
            *load_scene(e, folder),
        )
        for e in entries
    ]


def with_means(title, header, scenes, row):
    for textures in (False, True):
        chosen = [scene for scene in scenes if (scene.kind == "texture") == textures]
        rows = [row(scene) for scene in chosen]
        named = [
            (scene.name, *cells) for scene, cells in zip(chosen, rows, strict=True)
        ]
        named.append(("**mean**", *np.mean(rows, axis=0)))
        print_table(f"{title}{', textures' * textures}", ("scene", *header), named)


def unsupervised(scenes):
    def row(scene):
        automatic = scene.run(tc.tsmrf_k)
        own = [
            automatic,
            scene.run(tc.tsmrf_b),
            scene.run(tc.tsmrf_k, n_classes=scene.count),
            scene.run(tc.tsmrf_b, n_classes=scene.count),
        ]
        peers = {
            name: scene.ari(peer(scene.image, scene.count, scene.valid))
            for name, peer in PEERS.items()
        }
        aris = (scene.ari(result.labels) for result in own)
        counts = scene.count, automatic.n_classes
        return (
            *counts,
            *aris,
            peers["kmeans"],
            peers["blur2+kmeans"],
            max(peers.values()),
        )

    header = "true count", "found", "/K", "/B", "/K, true count", "/B, true count"
    with_means(
        "No clicks", (*header, "kmeans", "blur2+kmeans", "best peer"), scenes, row
    )


def scribbles(scenes):
    """All three methods give the same result. Each run starts from the bare image."""

    def row(scene):
        results = []
        for seed in range(3):
            marks = dabs(scene.truth, seed)
            own, seconds = timed(
                lambda m=marks: scene.run(tc.tsmrf_k, np.copy, scribbles=m).labels
            )
            forest, its_seconds = timed(random_forest, scene.image, marks, scene.valid)
            results.append((scene.ari(own), scene.ari(forest), seconds, its_seconds))
        aris, seconds = np.split(np.array(results), 2, axis=1)
        return *aris.mean(axis=0), *np.median(seconds, axis=0)

    header = "ours", "forest", "ours, s", "forest, s"
    with_means("Five dabs a class, three draws", header, scenes, row)


def stability(scenes):
    def row(scene):
        rows = scene.valid.ndim - 2
        turns = [lambda a: np.flip(a, rows), lambda a: np.swapaxes(a, rows, rows + 1)]
        others = [turn(scene.run(tc.tsmrf_k, turn).labels) for turn in turns]
        others.append(scene.run(tc.tsmrf_k, seed=1).labels)
        labels = scene.run(tc.tsmrf_k).labels
        return [scores(other, labels)[1] for other in others]

    with_means("/K against itself", ("flip", "transpose", "other seed"), scenes, row)


if __name__ == "__main__":
    parts = {f.__name__: f for f in (unsupervised, scribbles, stability)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    arguments = parser.parse_args()
    for part in arguments.parts:
        parts[part](load(arguments.scenes))
