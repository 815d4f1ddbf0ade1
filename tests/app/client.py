"""The synthetic run's names, and ways to start the app and talk to it."""

import json
import subprocess
import sys
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np

from cdk_dask.answers.answers import Answer
from cdk_dask.answers.log import AnswerLog

MARKUP = "<img src=x onerror=alert(1)></script>"
NAMES, WORDS = ["<i>red</i>", 'green" onclick="alert(2)', "blue & #1?"], ["cherry", "grass", "ocean"]
IDS = [f"trip {row % 2}/{row:03} <b>&amp;#?%é.png" for row in range(120)]
TRUE = np.random.default_rng(1).random((len(IDS), len(NAMES))) < 0.4


class RefusedError(Exception):
    pass


class Client:
    """`client.name(**arguments)` calls an action."""

    def __init__(self, url):
        self.url = urlsplit(url)

    def request(self, path, body=None, headers=None):
        """A path that starts with a slash is sent as it is, without the token."""
        with closing(HTTPConnection("127.0.0.1", self.url.port, timeout=300)) as connection:
            whole = path if path.startswith("/") else self.url.path + path
            connection.request("GET" if body is None else "POST", whole, body, headers or {})
            response = connection.getresponse()
            response.body = response.read()
            return response

    def __getattr__(self, action):
        def call(**arguments):
            response = self.request(f"api/{action}", json.dumps(arguments))
            if response.status != 200:
                raise RefusedError(f"{response.status} {response.body.decode()}")
            return json.loads(response.body)

        return call


@contextmanager
def command(*arguments):
    """`cdk-dask serve` as a process, and the address that it printed."""
    words = [sys.executable, "-m", "cdk_dask", "serve", *map(str, arguments)]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().split()[1]
        finally:
            process.kill()


def logged(path):
    """The last line about each pair."""
    return {
        (each.id, each.concept): each.present
        for each in AnswerLog(path).lines().values()
        if isinstance(each, Answer)
    }


def true_concepts(image):
    return np.array(NAMES)[TRUE[IDS.index(image)]].tolist()


def said(client):
    """The answers that stand."""
    items = client.pictures(source={"kind": "answered"}, more=1000)["items"]
    return {(item["id"], item["concept"]): item["answer"] for item in items}


def checks(client, count, ticks=true_concepts):
    for _ in range(count):
        state = client.audit()
        image = state["question"]["id"]
        client.audit_answer(version=state["version"], id=image, present=ticks(image))
    return client.audit()
