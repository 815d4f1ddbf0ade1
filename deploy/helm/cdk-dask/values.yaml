image:
  # Built from deploy/Dockerfile and pushed to your own registry.
  repository: cdk-dask
  tag: ""  # the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []  # names of Secrets

# A job file without its cluster section, with absolute paths or URLs. Empty: a cluster and no job.
job: {}

# The pod that runs the job.
runner:
  prepare: []  # a command to run first, such as one that fetches the inputs
  overwrite: false  # do the whole job afresh, in every attempt
  retries: 6  # each resumes the job
  resources:
    limits: {cpu: 1, memory: 4Gi}

scheduler:
  resources:
    limits: {cpu: 1, memory: 1Gi}

worker:
  replicas: 2
  # A worker has a thread for each CPU of its limit, and tasks are sized to its memory limit.
  resources:
    limits: {cpu: 2, memory: 4Gi}
  gpu:
    count: 0  # for each worker. It speeds up a pretrained model, and needs an image with CUDA
    resource: nvidia.com/gpu
    runtimeClassName: ""
  # For the workers, on top of those for every pod.
  nodeSelector: {}
  tolerations: []

jupyter:
  enabled: false
  existingSecret: ""  # with the key "token". Empty: a token is generated
  resources:
    limits: {cpu: 1, memory: 2Gi}

storage:
  # One ReadWriteMany volume, at the same path in every pod. It is kept when the release is removed.
  volume:
    enabled: true
    mountPath: /data
    existingClaim: ""
    size: 10Gi
    storageClass: ""
    group: null  # the id of a group that may write to the volume, if user 1000 may not
  s3:
    existingSecret: ""  # with the keys AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY
    endpoint: ""  # empty for AWS
    region: ""
  # Where pods keep pretrained models. By default on the shared volume; without one, each pod downloads its own.
  models:
    existingClaim: ""  # a volume for them alone
    offline: false  # never download: the models are there already

tls:
  existingSecret: ""  # with the keys ca.crt, tls.crt and tls.key. Empty: a certificate is generated

networkPolicy:
  enabled: true
  clients: []  # NetworkPolicy peers outside this release that may reach the scheduler

# For every pod.
env: {}
user: 1000  # user and group id; null where the platform assigns them
serviceAccountName: ""
nodeSelector: {}
tolerations: []
