"""A stand-in for a kubelet: a container's command as a process, with its environment and its files.

Mount points become folders, ports become free ones, and every address becomes loopback.
"""

import base64
import re

from dask.utils import parse_bytes

from tests.servers.programs import LOOPBACK, call, free_ports, serving


class Node:
    """`objects` are what the API server holds, by kind and name."""

    def __init__(self, objects, folder):
        self.objects, self.folder = objects, folder
        self.hosts, self.ports = {}, {}
        for (kind, name), service in objects.items():
            if kind == "Service":
                (template,) = self.templates(service["spec"]["selector"])
                named = {p["name"]: p["containerPort"] for p in template["spec"]["containers"][0]["ports"]}
                for port in service["spec"]["ports"]:
                    target = named[port["targetPort"]]
                    (self.ports[target],) = free_ports(1)
                    self.hosts[f"{name}:{port['port']}"] = f"{LOOPBACK}:{self.ports[target]}"

    def templates(self, labels):
        found = [
            each["spec"]["template"]
            for (kind, _), each in self.objects.items()
            if kind in ("Deployment", "Job")
        ]
        return [template for template in found if labels.items() <= template["metadata"]["labels"].items()]

    def containers(self, component, replica=0):
        """One pod's containers, in the order in which they start."""
        (template,) = self.templates({"app.kubernetes.io/component": component})
        pod, folder = template["spec"], self.folder / f"{component}-{replica}"
        return [
            Container(self, pod, spec, folder) for spec in pod.get("initContainers", []) + pod["containers"]
        ]

    def port(self, number):
        return self.ports.get(number) or free_ports(1)[0]

    def address(self, pod):
        return LOOPBACK

    def entry(self, pod):
        """The words that run a command inside the pod."""
        return []

    def secret(self, name):
        return {k: base64.b64decode(v).decode() for k, v in self.objects["Secret", name]["data"].items()}


class Container:
    def __init__(self, node, pod, spec, folder):
        self.node, self.spec, self.log = node, spec, folder / f"{spec['name']}.log"
        volumes = {volume["name"]: volume for volume in pod["volumes"]}
        self.entry, self.address = node.entry(folder.name), node.address(folder.name)
        self.ports = {p["name"]: node.port(p["containerPort"]) for p in spec.get("ports", [])}
        self.swaps = node.hosts | {
            str(p["containerPort"]): str(self.ports[p["name"]]) for p in spec.get("ports", [])
        }
        mounts = [(mount["mountPath"], volumes[mount["name"]]) for mount in spec["volumeMounts"]]
        for path, volume in mounts:
            claim = volume.get("persistentVolumeClaim", {}).get("claimName")
            assert claim is None or ("PersistentVolumeClaim", claim) in node.objects
            self.swaps[path] = node.folder / claim if claim else folder / volume["name"]
            self.swaps[path].mkdir(parents=True, exist_ok=True)
        for path, volume in mounts:
            for name, text in self._files(volume).items():
                (self.swaps[path] / name).write_text(text)
        self.env = {entry["name"]: self._value(entry) for entry in spec["env"]}
        for source in spec.get("envFrom", []):
            self.env |= node.secret(source["secretRef"]["name"])
        self.options = {"env": self.env, "cwd": self.swaps[spec["workingDir"]]}
        self.command = [
            re.sub(r"\$\((\w+)\)", lambda m: self.env[m[1]], self._moved(w)) for w in spec["command"]
        ]

    def run(self):
        return call(*self.entry, *self.command, **self.options)

    def serve(self):
        return serving(self.log, *self.entry, *self.command, **self.options)

    def passes(self, probe):
        return call(*map(self._moved, self.spec[probe]["exec"]["command"]), check=False).returncode == 0

    def _moved(self, text):
        pattern = "|".join(map(re.escape, sorted(self.swaps, key=len, reverse=True)))
        return re.sub(rf"(?<!\w)(?:{pattern})(?!\w)", lambda found: str(self.swaps[found[0]]), text)

    def _files(self, volume):
        if "secret" in volume:
            return self.node.secret(volume["secret"]["secretName"])
        if "configMap" in volume:
            texts = self.node.objects["ConfigMap", volume["configMap"]["name"]]["data"]
            return {name: self._moved(text) for name, text in texts.items()}
        return {}

    def _value(self, entry):
        limits = self.spec["resources"]["limits"]
        match entry.get("valueFrom"):
            case None:
                return self._moved(entry["value"])
            case {"fieldRef": {"fieldPath": "status.podIP"}}:
                return self.address
            case {"resourceFieldRef": {"resource": "limits.cpu"}}:
                return str(int(limits["cpu"]))
            case {"resourceFieldRef": {"resource": "limits.memory"}}:
                return str(parse_bytes(limits["memory"]))
            case {"secretKeyRef": {"name": name, "key": key}}:
                return self.node.secret(name)[key]
        raise AssertionError(f"no stand-in for {entry}")
