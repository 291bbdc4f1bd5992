# From the repository's root: docker build -f deploy/Dockerfile -t decisor .
FROM debian:12-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends make
WORKDIR /source
COPY . .
RUN make package

FROM debian:12-slim
# FFmpeg's libraries, for videos, are what the package recommends; they add about 300 MB.
ARG RECOMMENDS=false
RUN --mount=type=bind,from=build,source=/source/build/packages,target=/packages \
    apt-get update \
    && apt-get install -y -o "APT::Install-Recommends=$RECOMMENDS" /packages/decisor_*.deb \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o 10001 -g 10001 /data
USER 10001:10001
ENV HF_HOME=/data/huggingface DECISOR_CACHE=/data/decisor
VOLUME /data
EXPOSE 8899
ENTRYPOINT ["decisor"]
CMD ["serve", "--host", "0.0.0.0"]
