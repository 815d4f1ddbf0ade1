"""The Helm chart against a real kube-apiserver. No pod runs: `pods` runs their commands as processes."""

import json
import secrets
from contextlib import ExitStack
from pathlib import Path

import pytest

import cdk_dask
from tests.servers.pods import Node
from tests.servers.programs import LOOPBACK, call, free_ports, http_status, serving, until

pytestmark = pytest.mark.servers
HELM = Path(__file__).parents[2] / "deploy/helm"
CHART = HELM / "cdk-dask"
KINDS = "deployments,jobs,services,secrets,configmaps,persistentvolumeclaims,networkpolicies"


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    """The environment in which kubectl and helm reach the server."""
    folder, (store, peer, port) = tmp_path_factory.mktemp("kubernetes"), free_ports(3)
    token, key = secrets.token_hex(16), folder / "accounts.key"
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    call("openssl", "genrsa", "-out", key, 2048)
    store, peer, server = (
        f"http://{LOOPBACK}:{store}",
        f"http://{LOOPBACK}:{peer}",
        f"https://{LOOPBACK}:{port}",
    )
    etcd = f"""etcd --data-dir={folder}/etcd --unsafe-no-fsync --listen-client-urls={store}
        --advertise-client-urls={store} --listen-peer-urls={peer} --initial-advertise-peer-urls={peer}
        --initial-cluster=default={peer}"""
    apiserver = f"""kube-apiserver --etcd-servers={store} --bind-address={LOOPBACK} --secure-port={port}
        --advertise-address={LOOPBACK} --endpoint-reconciler-type=none --cert-dir={folder}/certs
        --token-auth-file={folder}/tokens.csv --authorization-mode=RBAC --service-cluster-ip-range=10.0.0.0/24
        --service-account-issuer={server} --service-account-key-file={key}
        --service-account-signing-key-file={key}"""
    cluster = {"server": server, "certificate-authority": f"{folder}/certs/apiserver.crt"}
    config = {
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "config").touch(mode=0o600)
    (folder / "config").write_text(json.dumps(config))
    env = {"KUBECONFIG": str(folder / "config"), "HOME": str(folder)}
    with serving(folder / "etcd.log", *etcd.split()), serving(folder / "api.log", *apiserver.split()):
        until(
            lambda: call("kubectl", "get", "--raw=/readyz", env=env, check=False).returncode == 0, "the API"
        )
        yield env


class Namespace:
    """A new one, at the restricted pod security level."""

    def __init__(self, env):
        self.env, self.name = env, f"test-{secrets.token_hex(4)}"
        labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
        space = {"kind": "Namespace", "metadata": {"name": self.name, "labels": labels}}
        self.create(space, {"kind": "ServiceAccount", "metadata": {"name": "default"}})

    def create(self, *items, check=True):
        listed = {
            "apiVersion": "v1",
            "kind": "List",
            "items": [{"apiVersion": "v1", **each} for each in items],
        }
        command = ["kubectl", "-n", self.name, "create", "-f", "-"]
        return call(*command, input=json.dumps(listed), env=self.env, check=check)

    def helm(self, *words):
        assert "PodSecurity" not in call("helm", "-n", self.name, *words, env=self.env).output
        items = json.loads(call("kubectl", "-n", self.name, "get", KINDS, "-o", "json", env=self.env).stdout)
        return {(each["kind"], each["metadata"]["name"]): each for each in items["items"]}


def of_kind(objects, *kinds):
    return {name: each for (kind, name), each in objects.items() if kind in kinds}


@pytest.mark.parametrize(
    "values", [CHART / "values.yaml", *sorted(HELM.glob("*.yaml"))], ids=lambda f: f.stem
)
def test_install_and_upgrade_in_a_restricted_namespace(api, values):
    space, release = Namespace(api), ["dask", CHART, "-f", values, "--set", "jupyter.enabled=true"]
    first = space.helm("install", *release)
    scaled = space.helm("upgrade", *release, "--set", "worker.replicas=5")
    rebuilt = space.helm("upgrade", *release, "--set", "image.tag=next")

    jobs = [set(of_kind(objects, "Job")) for objects in (first, scaled, rebuilt)]
    assert scaled["Deployment", "dask-worker"]["spec"]["replicas"] == 5
    assert jobs[0] == jobs[1] and not jobs[0] & jobs[2]
    assert len(jobs[0]) == len(jobs[2]) == (values.parent == HELM)
    for name in ("dask-tls", "dask-jupyter"):
        assert first["Secret", name]["data"] == rebuilt["Secret", name]["data"]

    # The level is enforced on pods alone, and no controller runs here to make them.
    templates = {
        name: each["spec"]["template"] for name, each in of_kind(rebuilt, "Deployment", "Job").items()
    }
    pods = [{"kind": "Pod", "metadata": {"name": n}, "spec": each["spec"]} for n, each in templates.items()]
    space.create(*pods)
    lax = {"kind": "Pod", "metadata": {"name": "lax"}, "spec": pods[0]["spec"] | {"securityContext": {}}}
    assert "violates PodSecurity" in space.create(lax, check=False).stderr

    assert {each["spec"]["type"] for each in of_kind(rebuilt, "Service").values()} == {"ClusterIP"}
    policy = rebuilt["NetworkPolicy", "dask-closed"]["spec"]
    assert policy["ingress"] == [{"from": [{"podSelector": policy["podSelector"]}]}]
    for template in templates.values():
        assert policy["podSelector"]["matchLabels"].items() <= template["metadata"]["labels"].items()

    left = space.helm("uninstall", "dask", "--no-hooks")
    assert set(left) == {key for key in first if key[0] == "PersistentVolumeClaim"}
    assert not any("deletionTimestamp" in each["metadata"] for each in left.values())


def test_every_option_is_accepted_under_an_awkward_release_name(api, tmp_path):
    values = {
        "image": {"pullSecrets": ["registry"]},
        "runner": {"overwrite": True},
        "worker": {"resources": {"limits": {"cpu": "1500m"}, "requests": {"cpu": 0.5}}},
        "jupyter": {"enabled": True, "existingSecret": "token"},
        "storage": {
            "volume": {"existingClaim": "mine", "group": 0},
            "s3": {"endpoint": "http://minio:9000", "region": "x"},
        },
        "tls": {"existingSecret": "certificate"},
        "networkPolicy": {"clients": [{"podSelector": {"matchLabels": {"app": "notebook"}}}]},
        "env": {"NOTE": 'a: "b"\n{{ c }}'},
        "user": None,
        "serviceAccountName": "default",
        "nodeSelector": {"pool": "cpu"},
        "tolerations": [{"key": "batch", "operator": "Exists"}],
        "job": {"recipe": {"seed": 20130923}},
    }
    (tmp_path / "values.json").write_text(json.dumps(values))
    files = ["-f", HELM / "values-small.yaml", "-f", tmp_path / "values.json"]
    objects = Namespace(api).helm("install", "1.0-" + "x" * 49, CHART, *files)
    assert (
        not of_kind(objects, "PersistentVolumeClaim") and len(of_kind(objects, "Secret")) == 1
    )  # Helm's own
    ((job,), (file,)) = (of_kind(objects, kind).values() for kind in ("Job", "ConfigMap"))
    assert job["spec"]["template"]["spec"]["securityContext"]["supplementalGroups"] == [0]
    assert "seed: 20130923" in file["data"]["job.yaml"]
    assert {"name": "NOTE", "value": values["env"]["NOTE"]} in job["spec"]["template"]["spec"]["containers"][
        0
    ]["env"]


def test_only_workers_get_gpus_and_all_pods_share_the_models(api):
    values = ["worker.gpu.count=1", "worker.gpu.runtimeClassName=nvidia", "worker.nodeSelector.pool=gpu"]
    values += ["nodeSelector.pool=cpu", "nodeSelector.zone=a", "storage.models.existingClaim=models"]
    values += ["storage.models.offline=true"]
    objects = Namespace(api).helm(
        "install", "dask", CHART, "-f", HELM / "values-small.yaml", "--set", ",".join(values)
    )
    pods = [each["spec"]["template"]["spec"] for each in of_kind(objects, "Deployment", "Job").values()]
    assert len(pods) == 3
    for pod in pods:
        (container,) = pod["containers"]
        is_worker = container["name"] == "worker"
        assert container["resources"]["limits"].get("nvidia.com/gpu") == ("1" if is_worker else None)
        assert pod["nodeSelector"] == {"pool": "gpu" if is_worker else "cpu", "zone": "a"}
        assert ("runtimeClassName" in pod) == ("tolerations" in pod) == is_worker
        env = {entry["name"]: entry.get("value") for entry in container["env"]}
        assert {"name": "models", "mountPath": env["HF_HUB_CACHE"]} in container["volumeMounts"]
        assert env["HF_HUB_OFFLINE"] == "1"


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("worker.replica=3", "replica"),
        ("worker.resources.limits.memory=4m", "memory"),
        ("job.recipe.run=7", "run"),
        ("job.concepts=concepts.txt", "concepts"),
        ("job.cluster.workers=2", "cluster"),
        ("job.outputs.directory=/data/../scratch", "shared volume"),
        ("storage.volume.enabled=false", "shared volume"),
        ("job.concepts=s3://key:hunter2@bucket/concepts.txt", "concepts"),
        ("env.AWS_SECRET_ACCESS_KEY=hunter2", "AWS_SECRET_ACCESS_KEY"),
        ("user=0", "user"),
    ],
)
def test_wrong_values_are_refused(setting, named):
    done = call("helm", "template", CHART, "-f", HELM / "values-small.yaml", "--set", setting, check=False)
    assert done.returncode == 1 and named in done.stderr and "hunter2" not in done.output


def test_the_rendered_commands_finish_the_demos_job(api, tmp_path):
    release = ["demo", CHART, "-f", HELM / "values-small.yaml", "--set", "jupyter.enabled=true"]
    node = Node(Namespace(api).helm("install", *release), tmp_path)
    replicas = node.objects["Deployment", "demo-worker"]["spec"]["replicas"]
    (scheduler,), (jupyter,) = node.containers("scheduler"), node.containers("jupyter")
    workers = [node.containers("worker", replica)[0] for replica in range(replicas)]
    prepare, job = node.containers("job")
    jupyter.command.append("--allow-root")  # a pod is never root, but CI is
    with ExitStack() as stack:
        for container in (*workers, scheduler, jupyter):
            stack.enter_context(container.serve())
        prepare.run()
        job.run()
        for container in (*workers, scheduler, jupyter):
            until(lambda each=container: each.passes("startupProbe"), container.log.name)
            assert container.passes("readinessProbe") and container.passes("livenessProbe")

        for page in ("/json/identity.json", "/info/main/workers.html", "/metrics"):
            assert {http_status(each.ports["health"], page) for each in (scheduler, *workers)} == {404}
        token = jupyter.env["JUPYTER_TOKEN"]
        assert http_status(jupyter.ports["http"], "/api/contents") == 403
        assert http_status(jupyter.ports["http"], "/api/contents/demo", Authorization=f"token {token}") == 200
        assert token not in jupyter.log.read_text()
        sizes = "lambda dask_worker: (dask_worker.state.nthreads, dask_worker.memory_manager.memory_limit)"
        notebook = (
            f"import cdk_dask\nwith cdk_dask.connect() as c: print(list(c.client.run({sizes}).values()))"
        )
        assert call("python", "-c", notebook, **jupyter.options).stdout.strip() == str(
            [(1, 2 << 30)] * replicas
        )

    demo = tmp_path / "demo-data/demo"
    assert (demo / "out/report.html").exists()
    assert len(cdk_dask.Collection(demo / "out/collection")) == len(list((demo / "train").iterdir()))
    measures = cdk_dask.evaluate(demo / "out/annotations.csv", demo / "truth.csv", partial=True)
    assert measures.map_by_image > 0.8
