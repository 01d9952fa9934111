"""What the workloads share: their options, their data files and the record that they print."""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

DATA_VARIABLE = "BENCH_DATA"
DATA_FILES = {
    "pbmc_counts.h5ad": "10x Genomics' PBMC counts, from the R package JEFworks/MUDAN",
    "fb15k237.npz": "the FB15k-237 knowledge graph, from thunlp/OpenKE",
    "adult.csv.gz": "the UCI Adult census table, doi:10.24432/C5XW20",
    "sentiment_sentences.csv.gz": "UCI's Sentiment Labelled Sentences, doi:10.24432/C57604",
    "jfk.wav": "11 s of speech, from tests/jfk.flac in openai/whisper",
}


def option_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, allow_abbrev=False)
    parser.add_argument("--device", choices=["cpu", "mps", "cuda"], default="cpu")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--size", choices=["small", "full"], default="small")
    add_data_option(parser)
    return parser


def add_data_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data",
        type=lambda folder: Path(folder).resolve(),
        default=os.environ.get(DATA_VARIABLE) or Path(__file__).resolve().with_name("data"),
        help=f"the folder of data files (default: ${DATA_VARIABLE}, or else bench/data)",
    )


def describe_missing(folder: Path, name: str) -> str:
    return (
        f"{folder / name} is missing. It is {DATA_FILES[name]}; bench/README.md gives its layout. "
        f"Name its folder with --data or {DATA_VARIABLE}."
    )


def data_file(folder: Path, name: str) -> Path:
    if not (folder / name).is_file():
        sys.exit(describe_missing(folder, name))
    return folder / name


def wait_for_kernels() -> None:
    """Wait until ingot has built what a run left unbuilt, which would take a core from the next."""
    probe = ["pgrep", "-f", "/ingot-finish [0-9]"]
    while subprocess.run(probe, check=False, stdout=subprocess.DEVNULL).returncode == 0:
        time.sleep(0.2)


def peak_rss_mb() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**20


def print_record(workload: str, device: object, start: float, **figures: Any) -> None:
    """Print the line that compare.py reads. `device` is where the parameters really are."""
    record = {
        "workload": workload,
        "device": str(device),
        "seconds_total": time.perf_counter() - start,
        "peak_rss_mb": peak_rss_mb(),
    }
    print(json.dumps(record | figures, allow_nan=False))
