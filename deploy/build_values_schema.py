"""Write the chart's values.schema.json, which includes the job file's schema. Run after changing either."""

import copy
import json
from pathlib import Path
from typing import Any

from cdk_dask.jobs.schema import SCHEMA

TARGET = Path(__file__).parent / "helm/cdk-dask/values.schema.json"
TEXT, FLAG, ANY_MAPPING = {"type": "string"}, {"type": "boolean"}, {"type": "object"}
COUNT = {"type": "integer", "minimum": 0}
# Kubernetes would read 4m as four thousandths of a byte.
BYTES = {"type": "string", "pattern": r"^[1-9][0-9]*(\.[0-9]+)?[MGT]i?$"}
CPUS = {"type": ["number", "string"], "exclusiveMinimum": 0, "pattern": r"^[0-9]*\.?[0-9]+m?$"}
PLACEMENT = {
    "nodeSelector": {"type": "object", "additionalProperties": TEXT},
    "tolerations": {"type": "array", "items": ANY_MAPPING},
}


def section(**keys: Any) -> dict[str, Any]:
    return {"type": "object", "additionalProperties": False, "properties": keys}


def list_of(item: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": item}


def values_schema() -> dict[str, Any]:
    job = copy.deepcopy(SCHEMA)
    dialect, definitions = job.pop("$schema"), job.pop("definitions")
    del job["properties"]["cluster"], definitions["queue"], definitions["alone"], definitions["size"]
    definitions["place"]["pattern"] = "^(/|[a-z0-9]+://)"  # nothing lies beside the job's ConfigMap
    amounts = {"type": "object", "properties": {"cpu": CPUS, "memory": BYTES}}
    limits = amounts | {"required": ["cpu", "memory"]}
    definitions["resources"] = section(limits=limits, requests=amounts) | {"required": ["limits"]}
    resources = {"$ref": "#/definitions/resources"}
    values = section(
        image=section(
            repository=TEXT | {"minLength": 1},
            tag=TEXT,
            pullPolicy={"enum": ["Always", "IfNotPresent", "Never"]},
            pullSecrets=list_of(TEXT),
        ),
        job={"type": "object", "if": {"minProperties": 1}, "then": job},
        runner=section(prepare=list_of(TEXT), overwrite=FLAG, retries=COUNT, resources=resources),
        scheduler=section(resources=resources),
        worker=section(
            replicas=COUNT,
            resources=resources,
            gpu=section(count=COUNT, resource=TEXT | {"pattern": "./."}, runtimeClassName=TEXT),
            **PLACEMENT,
        ),
        jupyter=section(enabled=FLAG, existingSecret=TEXT, resources=resources),
        storage=section(
            volume=section(
                enabled=FLAG,
                mountPath=TEXT | {"pattern": "^/."},
                existingClaim=TEXT,
                size=BYTES,
                storageClass=TEXT,
                group={"type": ["integer", "null"], "minimum": 0},
            ),
            models=section(existingClaim=TEXT, offline=FLAG),
            s3=section(existingSecret=TEXT, endpoint=TEXT | {"not": {"pattern": "[@?]"}}, region=TEXT),
        ),
        tls=section(existingSecret=TEXT),
        networkPolicy=section(enabled=FLAG, clients=list_of(ANY_MAPPING)),
        # Anyone who may read a pod sees its variables, so keys go in a Secret.
        env={
            "type": "object",
            "additionalProperties": TEXT,
            "propertyNames": {"not": {"enum": ["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"]}},
        },
        user={"type": ["integer", "null"], "minimum": 1},
        serviceAccountName=TEXT,
        **PLACEMENT,
    )
    values["properties"]["global"] = ANY_MAPPING  # Helm adds it to a subchart's values
    return {"$schema": dialect, **values, "definitions": definitions}


if __name__ == "__main__":
    TARGET.write_text(json.dumps(values_schema(), indent=1) + "\n")
