# PostgreSQL, S3, two servers and two workers, which share no disk.
# docs/guides/deploying.md says how to start it.
name: retinue

x-retinue: &retinue
  image: localhost/retinue
  build: {context: .., dockerfile: deploy/Containerfile}
  environment:
    RETINUE_DB: postgresql://retinue:${DATABASE_PASSWORD:?}@postgres/retinue
    RETINUE_STORAGE: s3://retinue/files
    RETINUE_SECRET_KEY: ${RETINUE_SECRET_KEY:?}
    RETINUE_API_KEY: ${RETINUE_API_KEY:?}
    AWS_ENDPOINT: http://s3:8333
    AWS_ALLOW_HTTP: "true"
    AWS_ACCESS_KEY_ID: retinue
    AWS_SECRET_ACCESS_KEY: ${STORAGE_PASSWORD:?}
    ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:-}
    OPENAI_API_KEY: ${OPENAI_API_KEY:-}
  depends_on: [postgres, s3]
  init: true
  restart: unless-stopped # A process that starts before the database or the bucket exits.
  stop_grace_period: 45s # Longer than RETINUE_DRAIN_TIMEOUT

x-server: &server
  <<: *retinue
  command: [serve, --no-drive]

x-worker: &worker
  <<: *retinue
  command: [worker]
  # The sandbox needs namespaces and a /proc of its own. For Podman, the last is unmask=ALL.
  security_opt: [seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: retinue
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD:?}
    volumes: ["database:/var/lib/postgresql/data"]
    restart: unless-stopped

  s3:
    image: chrislusf/seaweedfs:4.18
    # Only the S3 port asks for a key, so the others stay inside the container.
    command:
      - server
      - -s3
      - -dir=/data
      - -ip=127.0.0.1
      - -s3.ip.bind=0.0.0.0
      - -master.peers=none
      - -master.telemetry=false
      - -volume.max=0
      - -master.volumeSizeLimitMB=1024
    environment:
      AWS_ACCESS_KEY_ID: retinue
      AWS_SECRET_ACCESS_KEY: ${STORAGE_PASSWORD:?}
    volumes: ["storage:/data"]
    restart: unless-stopped

  server-1:
    <<: *server
    ports: ["127.0.0.1:8420:8420"]
  server-2:
    <<: *server
    ports: ["127.0.0.1:8421:8420"]
  worker-1: *worker
  worker-2: *worker

volumes:
  database:
  storage:
