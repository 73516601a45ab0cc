"""Runs a large Zarr image through a U-Net on two Dask workers, and compares it with one call in one process.

python -m bench.dask_slide MODEL FOLDER [--size 16384] [--block 2048]

The model has one input of shape [1, 1, height, width]. One worker is killed when a third of the blocks are
written. The blocks from before that are those of an undisturbed run. The files are removed at the end.
"""

import argparse
import os
import signal
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import distributed
import numpy as np
import zarr
from numpy.typing import NDArray

import lamina
import lamina.dask

_TOLERANCE = 1e-4


def write_image(path: Path, size: int) -> Any:
    """Bright blobs and noise, which differ from chunk to chunk."""
    image = zarr.open_array(
        path, mode="w", shape=(1, 1, size, size), chunks=(1, 1, 512, 512), dtype="float32"
    )
    random = np.random.default_rng(0)
    for top in range(0, size, 512):
        rows = min(512, size - top)
        blobs = (random.random((rows // 16, size // 16)) < 0.2).astype(np.float32)
        image[0, 0, top : top + rows] = 3 * blobs.repeat(16, 0).repeat(16, 1) + random.random(
            (rows, size), np.float32
        )
    return image


def chunks_written(path: Path) -> int:
    return sum(file.name[-1].isdigit() for file in path.rglob("*") if file.is_file())


def run_on_cluster(output: Any, path: Path, scratch: Path, kill: bool) -> Any:
    result = zarr.open_array(path, mode="w", shape=output.shape, chunks=output.chunksize, dtype=output.dtype)
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        local_directory=scratch,
    )
    with cluster, distributed.Client(cluster) as client:
        victim = min(client.run(os.getpid).values())
        start = time.monotonic()
        future = client.compute(output.store(result, lock=False, compute=False))
        if kill:
            while (written := chunks_written(path)) < output.npartitions // 3 and not future.done():
                time.sleep(0.5)
            if future.done():
                future.result()
                raise SystemExit("the run ended before a worker could be killed; use smaller blocks")
            os.kill(victim, signal.SIGKILL)
            print(f"killed a worker after {written} of {output.npartitions} blocks", flush=True)
        future.result()
        print(f"two workers: {time.monotonic() - start:.1f} s", flush=True)
    return result


def run_in_one_call(model: lamina.Model, image: Any, shape: tuple[int, ...], path: Path) -> NDArray[Any]:
    result = np.lib.format.open_memmap(path, "w+", np.float32, shape)
    start = time.monotonic()
    model.run({model.inputs[0].name: image[:]}, out={model.outputs[0].name: result})
    print(f"one process: {time.monotonic() - start:.1f} s", flush=True)
    return result


def largest_difference(result: Any, expected: NDArray[Any]) -> float:
    """Relative to the largest magnitude. NaN if either has one."""
    step = result.chunks[2]
    bands = [np.s_[:, :, top : top + step] for top in range(0, expected.shape[2], step)]
    difference = np.max([np.abs(result[band] - expected[band]).max() for band in bands])
    return float(difference / np.max([np.abs(expected[band]).max() for band in bands]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("folder", type=Path, help="for temporary files: 12 bytes a pixel")
    parser.add_argument("--size", type=int, default=16384)
    parser.add_argument("--block", type=int, help="by default, what lamina.dask chooses")
    parser.add_argument("--deterministic", action="store_true", help="is slower, and demands the same bits")
    parser.add_argument("--no-kill", action="store_true")
    arguments = parser.parse_args()

    name = lamina.load(arguments.model).inputs[0].name
    model = lamina.load(
        arguments.model,
        input_shapes={name: [1, 1, "height", "width"]},
        threads=1,
        memory_budget="512MiB",
        deterministic=arguments.deterministic,
    )
    with tempfile.TemporaryDirectory(dir=arguments.folder) as temporary:
        folder = Path(temporary)
        image = write_image(folder / "image.zarr", arguments.size)
        output = lamina.dask.run(model, {name: image}, chunks=arguments.block)[model.outputs[0].name]
        print(f"{output.npartitions} blocks of {output.chunksize}, {len(output.dask)} tasks", flush=True)
        with ThreadPoolExecutor(1) as beside:
            expected = beside.submit(run_in_one_call, model, image, output.shape, folder / "one.npy")
            result = run_on_cluster(output, folder / "result.zarr", folder, not arguments.no_kill)
        difference = largest_difference(result, expected.result())
    print(f"largest difference, relative to the largest value: {difference:.2g}")
    if not difference <= (0 if arguments.deterministic else _TOLERANCE):
        raise SystemExit("the results differ")


if __name__ == "__main__":
    main()
