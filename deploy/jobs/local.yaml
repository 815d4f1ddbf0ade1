# On this machine. Copy it into the folder that `cdk-dask demo` wrote: paths start at this file's folder.
inputs:
  images: train
  tags: tags.csv
concepts: concepts.txt
outputs:
  directory: job-out
  truth: truth.csv
annotate:
  new:
    images: new
    tags: tags.csv
