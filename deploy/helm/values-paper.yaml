# For the paper's size: ImageCLEF 2013's 250,000 training images, with everything on S3.
# Change the bucket, and create the Secret first (docs/clusters.md).
worker:
  replicas: 8
  resources:
    limits: {cpu: 4, memory: 16Gi}

scheduler:
  resources:
    limits: {cpu: 1, memory: 2Gi}

runner:
  resources:
    limits: {cpu: 2, memory: 16Gi}

storage:
  volume:
    enabled: false
  s3:
    existingSecret: s3-credentials

job:
  inputs:
    imageclef: s3://my-bucket/imageclef2013
    split: train
  concepts: s3://my-bucket/concepts.txt
  outputs:
    directory: s3://my-bucket/out
    format: imageclef
  annotate:
    test:
      imageclef: s3://my-bucket/imageclef2013
      split: test
