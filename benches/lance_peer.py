"""Lance's side of the part `vectors` of `cargo bench --bench speed`.

    python lance_peer.py FOLDER

FOLDER holds three Parquet files with the columns `id` and `v`: `base`, `changes` and `queries`.
`nearest.txt` has a line of true neighbours for each query. Each line printed is a measurement,
with tabs between: index, state, setting, recall, seconds. A step that is no search has no recall.
"""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import lance
import pyarrow as pa
import pyarrow.parquet as pq

# These three are the same in speed/search/vectors.rs.
NEIGHBOURS = 10
WANTED_RECALL = 0.95
COMMIT_ROWS = 200

Setting = dict[str, int]


@dataclass(frozen=True)
class Index:
    kind: str
    rows_per_partition: int
    subvectors: int | None
    # Each ladder goes from fast to thorough.
    ladders: list[list[Setting]]


INDEXES = [
    Index(
        "IVF_PQ",
        rows_per_partition=2048,
        subvectors=32,
        ladders=[
            [{"nprobes": n, "refine_factor": refine} for n in (2, 4, 8, 12, 16, 24, 32, 64)]
            for refine in (2, 4, 10)
        ],
    ),
    Index(
        "IVF_HNSW_SQ",
        rows_per_partition=1 << 20,
        subvectors=None,
        ladders=[
            [{"ef": ef} | refine for ef in (20, 32, 48, 64, 96, 128, 256)]
            for refine in (Setting(), {"refine_factor": 2})
        ],
    ),
]


@dataclass(frozen=True)
class Queries:
    vectors: list[pa.Array]
    nearest: list[set[int]]

    def run(self, dataset: lance.LanceDataset, setting: Setting) -> tuple[float, float]:
        """The recall, and the mean time of a query."""
        started = time.perf_counter()
        found = [
            dataset.to_table(
                columns=["id", "_distance"],
                nearest={"column": "v", "q": vector, "k": NEIGHBOURS, **setting},
            )
            for vector in self.vectors
        ]
        seconds = (time.perf_counter() - started) / len(found)
        hits = sum(
            len(nearest.intersection(rows["id"].to_pylist()))
            for nearest, rows in zip(self.nearest, found, strict=True)
        )
        return hits / (NEIGHBOURS * len(found)), seconds


def report(*cells: object) -> None:
    print(*cells, sep="\t", flush=True)


@contextmanager
def timed(index: Index, step: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    report(index.kind, step, "", "", time.perf_counter() - started)


def sweep(index: Index, state: str, path: Path, queries: Queries) -> None:
    """Climbs each ladder until the recall is enough or stops growing. A success runs twice."""
    dataset = lance.dataset(path)
    for ladder in index.ladders:
        before = 0.0
        for setting in ladder:
            recall, seconds = queries.run(dataset, setting)
            if recall >= WANTED_RECALL:
                seconds = min(seconds, queries.run(dataset, setting)[1])
            name = ", ".join(f"{key} = {value}" for key, value in setting.items())
            report(index.kind, state, name, recall, seconds)
            if recall >= WANTED_RECALL or recall == before:
                break
            before = recall


def measure(index: Index, folder: Path, queries: Queries) -> None:
    path = folder / f"{index.kind}.lance"
    base, changes = (pq.read_table(folder / f"{name}.parquet") for name in ("base", "changes"))
    dataset = lance.write_dataset(base, path)
    with timed(index, "build"):
        dataset.create_index(
            "v",
            index.kind,
            num_partitions=max(1, len(base) // index.rows_per_partition),
            num_sub_vectors=index.subvectors,
        )
    with timed(index, "change"):
        for start in range(0, len(changes), COMMIT_ROWS):
            upsert = dataset.merge_insert("id").when_matched_update_all()
            upsert.when_not_matched_insert_all().execute(changes.slice(start, COMMIT_ROWS))
    sweep(index, "changed", path, queries)
    with timed(index, "update the index"):
        dataset.optimize.compact_files()
        lance.dataset(path).optimize.optimize_indices()
    sweep(index, "up to date", path, queries)


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    folder = Path(sys.argv[1])
    lines = (folder / "nearest.txt").read_text().splitlines()
    queries = Queries(
        [vector.values for vector in pq.read_table(folder / "queries.parquet")["v"]],
        [set(map(int, line.split())) for line in lines],
    )
    for index in INDEXES:
        measure(index, folder, queries)


if __name__ == "__main__":
    main()
