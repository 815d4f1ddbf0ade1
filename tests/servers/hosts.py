"""The chart's pods and MinIO on hosts of their own: network namespaces, with no folder in common.

Needs root. The hosts hang on a bridge in one more namespace, and none has a route to anywhere else.
"""

import base64
import json
import secrets
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ruamel.yaml import YAML

from tests.servers.pods import Node
from tests.servers.programs import call, serving, until

CHART = Path(__file__).parents[2] / "deploy/helm/cdk-dask"
WORKERS = ["worker-0", "worker-1", "worker-2"]
HOSTS = ["store", "scheduler-0", "job-0", *WORKERS]
ADDRESSES = {host: f"10.77.0.{number}" for number, host in enumerate(HOSTS, 1)}
KEYS = {"AWS_ACCESS_KEY_ID": secrets.token_hex(8), "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16)}
ENDPOINT = f"http://{ADDRESSES['store']}:9000"
# Takes the host's folder, the folder to hide around it, a file of host names, and a command.
_OWN_FILES = """cd "$1" && mount --bind "$3" /etc/hosts && mount -t tmpfs none "$2" && mkdir -p "$1" &&
    mount --no-canonicalize --bind . "$1" && cd "$OLDPWD" && shift 3 && exec "$@" """


class Network:
    """With `round_trip`, in milliseconds, the store and the scheduler are that far from the others."""

    def __init__(self, stack, folder, round_trip=0):
        self._prefix = f"cdk-{secrets.token_hex(3)}"
        for host in ("switch", *HOSTS):
            call("ip", "netns", "add", f"{self._prefix}-{host}")
            stack.callback(call, "ip", "netns", "delete", f"{self._prefix}-{host}")
        self._ip("switch", "link add main up type bridge")
        for host, address in ADDRESSES.items():
            peer = f"peer name eth0 netns {self._prefix}-{host}"
            self._ip("switch", f"link add {host} up master main type veth {peer}")
            self._ip(host, f"address add {address}/24 dev eth0", "link set eth0 up", "link set lo up")
            if round_trip and host in ("store", "scheduler-0"):
                self._delay(stack, host, round_trip / 2, folder / f"wire-{host}")

    def on(self, host, *command):
        return ["ip", "netns", "exec", f"{self._prefix}-{host}", *command]

    @contextmanager
    def cut_off(self, host, how):
        """`how` is "drop", as a pulled cable does, or "reject with tcp reset", as a stopped server does."""
        rule = f'iifname "eth0" meta l4proto tcp {how}'
        chain = f"chain in {{ type filter hook input priority 0; {rule}; }}"
        chain += "; chain out { type filter hook output priority 0; oifname eth0 drop; }" * (how == "drop")
        call(*self.on(host, "nft", f"table ip cut {{ {chain}; }}"))
        try:
            yield
        finally:
            call(*self.on(host, "nft", "delete table ip cut"))

    def traffic(self):
        """The bytes that each host has sent so far, with all headers."""
        links = json.loads(call(*self.on("switch", "ip", "-json", "-stats", "link")).stdout)
        return {link["ifname"]: link["stats64"]["rx"]["bytes"] for link in links if link["ifname"] in HOSTS}

    def _ip(self, host, *lines):
        call("ip", "-netns", f"{self._prefix}-{host}", "-batch", "-", input="\n".join(lines) + "\n")

    def _delay(self, stack, host, milliseconds, socket):
        """Through VDE's wirefilter, which needs no support from the kernel."""
        near, far, bridge = f"a-{host}", f"b-{host}", f"br-{host}"
        self._ip("switch", f"link add {bridge} up type bridge", f"link set {host} master {bridge}")
        for tap, master in ((near, bridge), (far, "main")):
            self._ip("switch", f"tuntap add {tap} mode tap", f"link set {tap} up master {master}")
        switch = f"exec vde_switch --hub --tap {near} --sock {socket}"
        wire = f"exec wirefilter -v {socket}:tap://{far} -d {milliseconds}"
        for name, program in (("switch", switch), ("wire", wire)):  # each ends when its input does
            stack.enter_context(
                serving(f"{socket}.{name}.log", *self.on("switch", "sh", "-c", f"sleep infinity | {program}"))
            )
            until((socket / "ctl").exists, "the delay's switch")


class Hosts(Node):
    """The chart on a `Network`. Pods keep their ports and names, and see only their own part of `hidden`."""

    def __init__(self, network, folder, hidden, values):
        self.network, self.folder, self.hidden, self.values = network, folder, hidden, values
        self.hosts, self.objects = {}, {}
        (folder / "hosts").write_text(f"127.0.0.1 localhost\n{ADDRESSES['scheduler-0']} test-scheduler\n")
        self.upgrade()

    def upgrade(self, **values):
        """Secrets are kept, as the chart keeps them in a real release."""
        rendered = call("helm", "template", "test", CHART, "-f", "-", input=json.dumps(self.values | values))
        objects = {(o["kind"], o["metadata"]["name"]): o for o in YAML(typ="safe").load_all(rendered.stdout)}
        keys = {name: base64.b64encode(key.encode()) for name, key in KEYS.items()}
        kept = {key: each for key, each in self.objects.items() if key[0] == "Secret"}
        self.objects = objects | kept | {("Secret", "s3"): {"data": keys}}

    def port(self, number):
        return number

    def address(self, pod):
        return ADDRESSES[pod]

    def entry(self, pod):
        files = [self.folder / pod, self.hidden, self.folder / "hosts"]
        return self.network.on(pod, "sh", "-c", _OWN_FILES, "sh", *files)

    def s3(self, code):
        """What Python `code` prints, with the store as `s3`. It sees every folder."""
        program = f"import s3fs; s3 = s3fs.S3FileSystem(); {code}"
        env = KEYS | {"AWS_ENDPOINT_URL": ENDPOINT}
        return call(*self.network.on("store", "python", "-c", program), env=env).stdout

    def job(self, job):
        self.upgrade(job=job)
        return self.containers("job")[0]


@contextmanager
def several_hosts(folder, hidden, round_trip=0):
    """MinIO with the bucket `bucket`, a scheduler and three workers, all ready for a job."""
    values = {
        "worker": {"replicas": len(WORKERS), "resources": {"limits": {"cpu": 1, "memory": "3Gi"}}},
        "storage": {"volume": {"enabled": False}, "s3": {"existingSecret": "s3", "endpoint": ENDPOINT}},
        "env": {"NUMBA_CACHE_DIR": ""},  # the installation's own cache, to spare each pod the compiling
    }
    minio = {
        "MINIO_ROOT_USER": KEYS["AWS_ACCESS_KEY_ID"],
        "MINIO_ROOT_PASSWORD": KEYS["AWS_SECRET_ACCESS_KEY"],
    }
    minio |= {"MINIO_BROWSER": "off", "MINIO_UPDATE": "off", "HOME": str(folder)}
    with ExitStack() as stack:
        hosts = Hosts(Network(stack, folder, round_trip), folder, hidden, values)
        server = hosts.network.on("store", "minio", "server", "--address", ENDPOINT[7:], folder / "store")
        stack.enter_context(serving(folder / "minio.log", *server, env=minio))
        workers = [hosts.containers("worker", replica)[0] for replica in range(len(WORKERS))]
        for container in (*hosts.containers("scheduler"), *workers):
            stack.enter_context(container.serve())
        until(lambda: all("Registered to" in worker.log.read_text() for worker in workers), "the workers")
        hosts.s3("s3.mkdir('bucket')")
        yield hosts
