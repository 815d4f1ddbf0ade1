apiVersion: v2
name: cdk-dask
description: A Dask cluster, closed by default, that runs a cdk-dask job
type: application
version: 0.3.0
appVersion: "0.3.0"
kubeVersion: ">=1.25.0-0"
