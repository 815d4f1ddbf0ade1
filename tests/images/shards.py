"""The same samples as a folder, as WebDataset tars and as Hugging Face's Parquet."""

import io
import json
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq


def tar(members):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for name, content in members.items():
            header = tarfile.TarInfo(name)
            header.size = len(content)
            archive.addfile(header, io.BytesIO(content))
    return file.getvalue()


def parquet(columns, classes=(), rows_a_group=100):
    features = {"label": {"names": list(classes), "_type": "ClassLabel"}}
    about = {"huggingface": json.dumps({"info": {"features": features}})} if classes else None
    pq.write_table(pa.table(columns, metadata=about), file := io.BytesIO(), row_group_size=rows_a_group)
    return file.getvalue()


def write_layouts(place, samples, per_shard):
    """`samples` are (JPEG bytes, tags). Returns the three folders under `place`."""
    folders = {name: place / name for name in ("folder", "tar", "parquet")}
    for folder in folders.values():
        folder.mkdir(parents=True)
    for start in range(0, len(samples), per_shard):
        keyed = {f"{start + n:09}": sample for n, sample in enumerate(samples[start : start + per_shard])}
        members = {}
        for key, (jpeg, tags) in keyed.items():
            members |= {f"{key}.jpg": jpeg, f"{key}.json": json.dumps({"tags": tags}).encode()}
        for name, content in members.items():
            (folders["folder"] / name).write_bytes(content)
        (folders["tar"] / f"{start:09}.tar").write_bytes(tar(members))
        images = [{"bytes": jpeg, "path": f"{key}.jpg"} for key, (jpeg, _) in keyed.items()]
        columns = {"image": images, "tags": [tags for _, tags in keyed.values()]}
        (folders["parquet"] / f"{start:09}.parquet").write_bytes(parquet(columns))
    return folders
