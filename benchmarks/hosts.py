"""Bytes moved for each image, and the cost of a 10 ms round trip, on hosts that share only MinIO.

python -m benchmarks.hosts --images 100000                       the bytes
python -m benchmarks.hosts --images 5000 --round-trips 0.01 10   the cost of the delay

Needs root, and Debian's iproute2, vde-switch and vde-wirefilter. The features are synthetic. A round trip
above 0 goes through a software wire, which has its own cost, so compare two such runs.
"""

import argparse
import json
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np

from benchmarks.synthetic import NAMES, generate
from tests.servers.hosts import WORKERS, several_hosts
from tests.servers.programs import call

CONNECTING = """import socket, statistics, timeit
connect = lambda: socket.create_connection(("test-scheduler", 8786)).close()
print(statistics.median(timeit.repeat(connect, number=1, repeat=21)))"""


def job(source, out):
    inputs = {"features": [f"{source}/view0.npy"], "ids": f"{source}/ids.txt", "tags": f"{source}/tags.csv"}
    return {"inputs": inputs, "concepts": f"{source}/concepts.txt", "outputs": {"directory": out}}


def measure(folder, data, round_trip):
    """The job's seconds, each host's bytes sent, and the measured round trip."""
    folder.mkdir()
    with (
        redirect_stdout(sys.stderr),
        several_hosts(folder, folder, round_trip) as hosts,
    ):  # it prints the logs
        hosts.s3(f"s3.put({str(data / '*.*')!r}, 'bucket/in/')")
        client = hosts.job(job("s3://bucket/in", "s3://bucket/out"))
        trip = float(call(*client.entry, "python", "-c", CONNECTING, cwd="/").stdout)
        before, started = hosts.network.traffic(), time.perf_counter()
        client.run()
        seconds = time.perf_counter() - started
        return seconds, {host: sent - before[host] for host, sent in hosts.network.traffic().items()}, trip


def main(images, width, concepts, round_trips):
    with tempfile.TemporaryDirectory() as temporary:
        data = Path(temporary, "data")
        generate(data, images, widths=(width,))
        np.save(data / "view0.npy", np.load(data / "view0.npy").astype(np.float32))
        (data / "concepts.txt").write_text("\n".join(NAMES[:concepts]) + "\n")
        if len(round_trips) > 1:  # so that the first does not pay for compiling
            Path(temporary, "job.yaml").write_text(json.dumps(job(data, f"{temporary}/local")))
            call("cdk-dask", "submit", f"{temporary}/job.yaml")
        runs = [measure(Path(temporary, f"trip-{ms}"), data, ms) for ms in round_trips]
    for seconds, _, trip in runs:
        print(f"round trip {trip * 1000:.1f} ms: {seconds:.1f} s, {seconds / runs[0][0]:.2f} times the first")
    sent = runs[0][1]
    senders = {"the store": sent["store"], "the workers": sum(map(sent.get, WORKERS))}
    senders |= {"the client": sent["job-0"], "the scheduler": sent["scheduler-0"], "all": sum(sent.values())}
    print(f"kB sent for each image, whose features are {4 * width / 1000:.1f} kB:")
    print(", ".join(f"{name} {count / images / 1000:.2f}" for name, count in senders.items()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=5000)
    parser.add_argument("--width", type=int, default=768)
    parser.add_argument("--concepts", type=int, default=20)
    parser.add_argument("--round-trips", type=float, nargs="+", default=[0], metavar="MS")
    main(**vars(parser.parse_args()))
