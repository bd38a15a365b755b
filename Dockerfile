# One image is the Vertex AI step, the Dataflow worker and the prediction container.
# Python's and Beam's versions must be those of pyproject.toml's TFX 1.21 set.
FROM apache/beam_python3.12_sdk:2.79.0 AS beam

# Debian 13, because TFX 1.21's wheels need glibc 2.39. The full image has the C++ compiler
# that pyfarmhash is built with.
FROM python:3.12-trixie AS build
WORKDIR /opt/source
# The dependencies come first, so that an edit of the code does not install them again.
COPY pyproject.toml ./
RUN python -m venv /opt/tfxpress \
    && python -m pip install --no-cache-dir uv==0.14.0 \
    && python -m uv pip install --no-cache --python /opt/tfxpress --requirements pyproject.toml
COPY . ./
RUN python -m uv pip install --no-cache --python /opt/tfxpress --no-deps .

FROM python:3.12-slim-trixie
# LightGBM's OpenMP.
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/tfxpress /opt/tfxpress
COPY --from=beam /opt/apache/beam /opt/apache/beam
# The last variable keeps Beam's worker from making an environment of its own.
ENV PATH=/opt/tfxpress/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    KERAS_BACKEND=tensorflow \
    GCS_READ_CACHE_BLOCK_SIZE_MB=16 \
    TF_CPP_MIN_LOG_LEVEL=1 \
    RUN_PYTHON_SDK_IN_DEFAULT_ENVIRONMENT=1
WORKDIR /srv
# Dataflow needs this entry point. Vertex AI replaces it with a step's or the server's command.
ENTRYPOINT ["/opt/apache/beam/boot"]
