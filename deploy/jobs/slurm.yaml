# Eight workers as SLURM jobs. For PBS, SGE or LSF, change the system.
inputs:
  features:
    colour: features/colour.npy
    sift: features/sift.npy
  ids: ids.txt
  tags: tags.csv
concepts: concepts.txt
outputs:
  directory: out
  format: parquet
cluster:
  queue:
    system: slurm
    jobs: 8
    cores: 4
    memory: 16GB
    walltime: "02:00:00"
