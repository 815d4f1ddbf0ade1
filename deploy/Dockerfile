# One image for the scheduler, the workers, the job and Jupyter. From the repository's root:
#   docker build -f deploy/Dockerfile -t REGISTRY/cdk-dask:0.2.0 .
FROM python:3.11-slim

# Add embed for --embed.
ARG EXTRAS=s3,jupyter,heic,raw
# PyPI's PyTorch brings several GB of CUDA. For GPU workers, set this to "".
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu

COPY pyproject.toml README.md LICENSE /source/
COPY cdk_dask /source/cdk_dask
RUN case "${EXTRAS}" in *embed*) pip install --no-cache-dir ${TORCH_INDEX:+--index-url "${TORCH_INDEX}"} torch ;; esac \
    && pip install --no-cache-dir "/source[${EXTRAS}]" \
    && rm -r /source \
    && useradd --uid 1000 --create-home cdk

ENV PYTHONUNBUFFERED=1
USER 1000:1000
WORKDIR /home/cdk
CMD ["cdk-dask", "--help"]
