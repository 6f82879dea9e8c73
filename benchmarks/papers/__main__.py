"""Our GAD and CR-GAN beside their papers' figures, as Markdown tables. docs/papers.md describes the data.

    python -m benchmarks.papers --data FOLDER [--fashion FOLDER] [--seeds N] [--only PART...]

Epochs and candidates are chosen on a labelled validation split. The test split is only graded.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch

from benchmarks.papers import crgan, gad

FASHION_FILES = [f"{part}-{kind}-ubyte.gz" for part in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")]
PARTS: dict[str, tuple[Callable[..., Iterator[str]], str, list[str]]] = {
    "unsw": (gad.unsw, "data", ["unsw.parquet"]),
    "classes": (gad.classes, "fashion", FASHION_FILES),
    "fashion": (gad.fashion, "fashion", FASHION_FILES),
    "classics": (crgan.classics, "data", [f"{name}.parquet" for name in crgan.TABLE_5]),
    "mnist": (crgan.ablation, "data", ["mnist.parquet"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, help="the folder of Parquet files")
    parser.add_argument(
        "--fashion",
        type=Path,
        default=Path("/usr/share/datasets/fashion-mnist"),
        help="Fashion-MNIST's four files (default: where Debian's dataset-fashion-mnist puts them)",
    )
    parser.add_argument("--seeds", type=int, help="runs for each figure (default: 3 to 7, by part)")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    args = parser.parse_args()
    if args.seeds is not None and args.seeds < 1:
        parser.error("--seeds must be at least 1")
    parts = [PARTS[name] for name in args.only]
    for _, option, files in parts:
        folder = getattr(args, option)
        if missing := [file for file in files if folder is None or not (folder / file).is_file()]:
            parser.error(f"give --{option} a folder that holds {', '.join(missing)}")

    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    for table, option, _ in parts:
        for line in table(getattr(args, option), **({"seeds": args.seeds} if args.seeds else {})):
            print(line, flush=True)
    print(f"\n{time.process_time() / 60:.0f} minutes of CPU time")


if __name__ == "__main__":
    main()
