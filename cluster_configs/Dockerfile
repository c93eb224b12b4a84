# The image for kuberay.yaml. From the top of the repository:
#
#   docker build --file cluster_configs/Dockerfile --tag REGISTRY/calibray:0.1.0 .
#
# PyTorch's wheel brings its own CUDA libraries, and the node brings the driver: version 580 or later.
FROM python:3.11-slim-bookworm

# LightGBM needs OpenMP, KubeRay's probes call wget, and Geant4's wheel links to OpenGL and X11.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgl1 libgomp1 libsm6 libxext6 wget \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 ray

WORKDIR /opt/calibray
COPY pyproject.toml constraints.txt README.md ./
COPY platform platform
COPY jobs jobs
RUN pip install --no-cache-dir --constraint constraints.txt ".[geant4]"

# Google Kubernetes Engine mounts the driver's libraries there.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=""
USER 1000
WORKDIR /home/ray
# Ray asks cloud metadata addresses where it runs, unless the home folder has this file.
RUN echo "{}" > ray_bootstrap_config.yaml && calibray data install-geant4
