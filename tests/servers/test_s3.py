"""Inputs, stores and outputs on a real MinIO."""

import secrets
from types import SimpleNamespace

import pytest
from PIL import Image

from tests.servers.programs import LOOPBACK, call, free_ports, http_status, serving, until

pytestmark = pytest.mark.servers
KEY, SECRET = f"key{secrets.token_hex(8)}", f"secret{secrets.token_hex(12)}"

# Several commands that must each end with one status, in one process to save starting it again.
COMMANDS = """
import sys
from cdk_dask.cli import main
for line in sys.argv[2:]:
    try:
        main(line.split())
    except SystemExit as end:
        assert end.code == int(sys.argv[1]), f"status {end.code} from {line.split()[0]}"
"""


@pytest.fixture(scope="module")
def s3(tmp_path_factory, job):
    import s3fs

    folder, (port,) = tmp_path_factory.mktemp("minio"), free_ports(1)
    server = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, "HOME": str(folder)}
    server |= {"MINIO_BROWSER": "off", "MINIO_UPDATE": "off"}
    endpoint = f"http://{LOOPBACK}:{port}"
    env = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_ENDPOINT_URL": endpoint}
    env |= {"AWS_CONFIG_FILE": "/dev/null", "AWS_SHARED_CREDENTIALS_FILE": "/dev/null"}
    command = ["minio", "server", "--address", f"{LOOPBACK}:{port}", folder / "data"]
    with serving(folder / "log", *command, env=server), pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        until(lambda: http_status(port, "/minio/health/cluster") == 200, "MinIO")
        files = s3fs.S3FileSystem(key=KEY, secret=SECRET, endpoint_url=endpoint, use_listings_cache=False)
        files.mkdir("bucket")
        for file in [*job.folder.glob("*.npy"), *job.folder.glob("*.txt"), *job.folder.glob("*.csv")]:
            files.put_file(str(file), f"bucket/in/{file.name}")
        yield SimpleNamespace(files=files, env=env)


def assert_no_credentials(s3, prefix, *texts):
    stored = s3.files.cat(s3.files.find(prefix))
    assert stored
    for content in [*stored.values(), *(text.encode() for text in texts)]:
        assert KEY.encode() not in content and SECRET.encode() not in content


def recorded(folder):
    return [file.read_text() for file in folder.glob("*.record/*")]


def test_a_job_gives_the_local_scores_and_keeps_no_credentials(s3, job, tmp_path):
    file = job.write(tmp_path, source="s3://bucket/in", out="s3://bucket/job", cluster={"workers": 1})
    done = call("cdk-dask", "submit", file, env=s3.env)
    assert s3.files.cat("bucket/job/annotations.csv").decode().splitlines() == job.annotations.splitlines()
    assert s3.files.exists("bucket/job/report.html")
    assert_no_credentials(s3, "bucket/job", done.output, *recorded(tmp_path))

    before = s3.files.info("bucket/job/annotations.csv")["LastModified"]
    assert (
        "already holds this job"
        in call(
            "cdk-dask",
            "submit",
            job.write(tmp_path, source="s3://bucket/in", out="s3://bucket/job"),
            env=s3.env,
        ).stderr
    )
    assert s3.files.info("bucket/job/annotations.csv")["LastModified"] == before


def test_each_command_takes_urls(s3, job, tmp_path):
    source, out = "s3://bucket/in", "s3://bucket/steps"
    views = f"--features {source}/view0.npy --features {source}/view1.npy"
    lines = [
        f"ingest {out}/collection {views} --ids {source}/ids.txt --tags {source}/tags.csv",
        f"train {out}/collection --concepts {source}/concepts.txt --model {out}/model --folds 3",
        f"annotate {out}/model {out}/collection --out {out}/annotations.csv",
        f"inspect {out}/model --verify",
        f"evaluate {out}/annotations.csv --truth {source}/truth.csv --json",
    ]
    done = call("python", "-c", COMMANDS, 0, *lines, env=s3.env, cwd=tmp_path)
    assert s3.files.cat("bucket/steps/annotations.csv").decode().splitlines() == job.annotations.splitlines()
    local = ["evaluate", job.folder / "out/annotations.csv", "--truth", job.folder / "truth.csv", "--json"]
    assert done.stdout.endswith(call("cdk-dask", *local).stdout)
    assert not list(tmp_path.iterdir())  # no URL was taken for a relative path
    assert_no_credentials(s3, "bucket/steps", done.output)


def test_pictures_are_read_from_a_bucket(s3, tmp_path):
    for name in ("red", "green", "blue"):
        Image.new("RGB", (64, 48), name).save(tmp_path / f"{name}.png")
        s3.files.put_file(str(tmp_path / f"{name}.png"), f"bucket/pictures/a b/{name}.png")
    out = tmp_path / "collection"
    call("cdk-dask", "ingest", out, "--images", "s3://bucket/pictures", "--views", "colour", env=s3.env)

    import cdk_dask

    assert list(cdk_dask.Collection(out).ids) == ["a b/blue.png", "a b/green.png", "a b/red.png"]


@pytest.mark.parametrize("mistake", ["wrong secret", "no keys", "keys in the endpoint", "keys in the URL"])
def test_a_mistake_in_the_credentials_is_one_message_without_them(s3, job, tmp_path, mistake):
    (closed,) = free_ports(1)
    env = s3.env | {
        "wrong secret": {"AWS_SECRET_ACCESS_KEY": SECRET + "x"},
        "no keys": {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""},
        "keys in the endpoint": {"AWS_ENDPOINT_URL": f"http://{KEY}:{SECRET}@{LOOPBACK}:{closed}"},
    }.get(mistake, {})
    env |= {"AWS_MAX_ATTEMPTS": "1"}
    bucket = f"s3://{KEY}:{SECRET}@bucket" if mistake == "keys in the URL" else "s3://bucket"
    if mistake == "keys in the URL":
        env |= {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}
    local = job.folder / "out"
    lines = [
        f"submit {job.write(tmp_path, out=f'{bucket}/never')}",
        f"inspect {bucket}/model",
        f"labels --tags {bucket}/in/tags.csv --concepts {job.folder}/concepts.txt",
        f"ingest {tmp_path}/c --features {bucket}/in/view0.npy",
        f"ingest {tmp_path}/c --images {bucket}/in",
        f"ingest {tmp_path}/c --imageclef {bucket}/in --split train",
        f"annotate {local}/model {local}/collection --out {bucket}/never.csv",
    ]
    done = call("python", "-c", COMMANDS, 1, *lines, env=env)
    assert done.stderr.count("Error: ") >= len(lines) and "Traceback" not in done.stderr, done.stderr
    assert_no_credentials(s3, "bucket/in", done.output, *recorded(tmp_path))
