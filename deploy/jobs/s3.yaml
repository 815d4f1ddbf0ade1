# The paper's run 5 on a running scheduler, with everything on S3. Credentials come from the environment.
inputs:
  imageclef: s3://my-bucket/imageclef2013
  split: train
concepts: s3://my-bucket/concepts.txt
recipe:
  run: 5
outputs:
  directory: s3://my-bucket/run-5
  format: imageclef
annotate:
  test:
    imageclef: s3://my-bucket/imageclef2013
    split: test
cluster:
  scheduler_file: scheduler.json
