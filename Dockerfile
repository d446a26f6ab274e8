# docker build -t capsserve:0.2.0 .                             for CPUs
# docker build -t capsserve:0.2.0-tensorrt --target tensorrt .  for NVIDIA GPUs
# docker build -t capsserve:0.2.0-ray --target ray .            for scoring on KubeRay

FROM python:3.11.16-slim-bookworm AS base
ENV PATH=/opt/venv/bin:$PATH


# Kept apart from the package, so that a change of code reinstalls none of this.
FROM base AS dependencies
ENV PIP_CONSTRAINT=/src/constraints.txt
WORKDIR /src
COPY pyproject.toml constraints.txt ./
RUN python3 -m venv /opt/venv \
    && python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" > requirements.txt \
    && pip install --requirement requirements.txt
# 270 MB that no target can load: TensorRT runs without ONNX Runtime's GPU providers.
RUN rm -f /opt/venv/lib/python3.*/site-packages/onnxruntime/capi/libonnxruntime_providers_cuda.so


FROM dependencies AS package
COPY README.md ./
COPY capsserve capsserve
COPY export export
COPY service service
COPY training training
RUN pip install .


FROM package AS package-tensorrt
RUN pip install ".[tensorrt]" tensorrt==11.4.0.106


# KubeRay submits jobs through the dashboard, which ray[default] brings.
FROM package AS package-ray
RUN pip install ".[ray,parquet]" "ray[default]"


FROM base AS server
COPY deploy/healthcheck.py /opt/healthcheck.py
# Only /tmp is written to, so the root file system may be read-only.
ENV CAPSSERVE_HOST=0.0.0.0 HOME=/tmp
USER 10001:10001
EXPOSE 3000 8001
HEALTHCHECK --interval=10s --timeout=5s --start-period=10m CMD ["python", "/opt/healthcheck.py"]
# With no shell between, SIGTERM reaches the server.
ENTRYPOINT ["capsserve"]
CMD ["serve"]


# The libraries come from PyPI, and the NVIDIA Container Toolkit adds the driver.
FROM server AS tensorrt
USER root
RUN install --directory --owner 10001 --group 10001 /cache
USER 10001:10001
COPY --from=package-tensorrt /opt/venv /opt/venv
# Naming the back end makes a missing GPU an error, where `auto` would serve from the CPU.
ENV CAPSSERVE_BACKEND=tensorrt XDG_CACHE_HOME=/cache NVIDIA_DRIVER_CAPABILITIES=compute,utility


FROM base AS ray
# KubeRay probes with wget, and may start Ray in a login shell, which resets PATH.
RUN apt-get update && apt-get install -y --no-install-recommends wget && rm -rf /var/lib/apt/lists \
    && echo 'PATH=/opt/venv/bin:$PATH' > /etc/profile.d/venv.sh \
    && useradd --uid 10001 --user-group --create-home capsserve
# Without this file Ray asks the cloud metadata addresses who hosts it, even with usage reports off.
RUN echo '{}' > /home/capsserve/ray_bootstrap_config.yaml
COPY --from=package-ray /opt/venv /opt/venv
ENV RAY_USAGE_STATS_ENABLED=0
USER 10001:10001


# Last, and so the default.
FROM server AS cpu
COPY --from=package /opt/venv /opt/venv
