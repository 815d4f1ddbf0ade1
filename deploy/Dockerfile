# One image for the scheduler, the workers, the job and Jupyter. From the repository's root:
#   docker build -f deploy/Dockerfile -t REGISTRY/cdk-dask:0.3.0 .
FROM python:3.11-slim

# The default model needs none of these. Add embed for other models.
ARG EXTRAS=s3,jupyter,heic,raw
# For GPU workers, set this to 1.
ARG CUDA=

COPY pyproject.toml README.md LICENSE /source/
COPY cdk_dask /source/cdk_dask
# PyPI's PyTorch brings several GB of CUDA. ONNX Runtime's two builds cannot be installed together.
RUN case "${CUDA}:${EXTRAS}" in :*embed*) pip install --no-cache-dir --index-url https://download.pytorch.org/whl/cpu torch ;; esac \
    && pip install --no-cache-dir "/source[${EXTRAS}]" \
    && if [ -n "${CUDA}" ]; then pip uninstall --yes onnxruntime && pip install --no-cache-dir "onnxruntime-gpu[cuda,cudnn]"; fi \
    && rm -r /source \
    && useradd --uid 1000 --create-home cdk

ENV PYTHONUNBUFFERED=1
USER 1000:1000
WORKDIR /home/cdk
CMD ["cdk-dask", "--help"]
