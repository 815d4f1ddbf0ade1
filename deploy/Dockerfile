# One image for the scheduler, the workers, the job and Jupyter. From the repository's root:
#   docker build -f deploy/Dockerfile -t REGISTRY/cdk-dask:0.1.0 .
FROM python:3.11-slim

# Add embed for --embed.
ARG EXTRAS=s3,jupyter,heic

COPY pyproject.toml README.md LICENSE /source/
COPY cdk_dask /source/cdk_dask
RUN pip install --no-cache-dir "/source[${EXTRAS}]" \
    && rm -r /source \
    && useradd --uid 1000 --create-home cdk

ENV PYTHONUNBUFFERED=1
USER 1000:1000
WORKDIR /home/cdk
CMD ["cdk-dask", "--help"]
