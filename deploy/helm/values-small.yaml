# Two workers on a shared volume run the demo's job, on synthetic pictures that it draws first.
worker:
  replicas: 2
  resources:
    limits: {cpu: 1, memory: 2Gi}

runner:
  prepare:
    - python
    - -c
    - |
      import os, sys
      from cdk_dask.demo_pictures import draw_collection
      if not os.path.exists(f"{sys.argv[1]}/concepts.txt"):  # written last
          draw_collection(sys.argv[1])
    - /data/demo
  resources:
    limits: {cpu: 1, memory: 2Gi}

job:
  inputs:
    images: /data/demo/train
    tags: /data/demo/tags.csv
  concepts: /data/demo/concepts.txt
  outputs:
    directory: /data/demo/out
    truth: /data/demo/truth.csv
