import pytest
from click.testing import CliRunner

import cdk_dask
from cdk_dask.cli import main
from tests.synthetic import synthetic


@pytest.fixture(scope="module", autouse=True)
def cluster():
    with cdk_dask.connect():
        yield


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return synthetic().write(tmp_path)


def invoke(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def succeed(*arguments):
    result = invoke(*arguments)
    assert result.exit_code == 0, result.output
    return result


def refusal(*arguments):
    """The one message of a command that must fail."""
    result = invoke(*arguments)
    assert result.exit_code != 0
    assert result.stderr.count("Error: ") == 1
    return result.stderr.partition("Error: ")[2]
