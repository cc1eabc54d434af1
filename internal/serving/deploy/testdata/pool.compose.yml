# The flow null-fa1d2db6: a pool of workers, and a container that submits the script and exits.
# Paths are relative to the folder in which `tidemark deploy compose` ran, so keep the file there.
# RUN_AS=UID:GID names a user who may use the mounted folders. A variable without a value is taken from the environment.
x-settings: &settings
  HOME: "/home/sample"
  TIDEMARK_HTTP: ":9464"
  TIDEMARK_MEMORY_LIMIT: "512MiB"
  TIDEMARK_NATS: "tls://nats.example:4222"
  TIDEMARK_REPLICAS: "3"
  TIDEMARK_TLSCA: "/credentials/TIDEMARK_TLSCA"

x-tidemark: &tidemark
  image: "example/tidemark:1"
  user: ${RUN_AS:-65532:65532}
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  mem_limit: 1024m
  cpus: 1

x-worker: &worker
  <<: *tidemark
  restart: unless-stopped
  depends_on: [submit]
  # Prometheus finds all workers under this name.
  networks: {default: {aliases: [workers]}}
  healthcheck: {test: [CMD, /tidemark, probe], interval: 30s, timeout: 10s, retries: 3}

services:
  "submit":
    <<: *tidemark
    # It tries again until NATS is ready.
    restart: on-failure:10
    command: ["submit", "/scripts/flows/odd.byzer", "--if-changed", "--set=note=$$HOME $${HOME} $$(HOME) \"a\": #b\n- c"]
    working_dir: /work
    environment:
      <<: *settings
      "FAR_URL":
      "TIDEMARK_USER":
    volumes:
      - /tmp
      - {type: bind, source: "../reports", target: "/reports", read_only: false}
      - {type: bind, source: ".", target: "/scripts", read_only: true}
      - {type: bind, source: "/srv/done", target: "/srv/done", read_only: false}
      - {type: bind, source: "/srv/lake: $$USER #1", target: "/srv/lake: $$USER #1", read_only: false}
      - {type: bind, source: ".", target: "/work", read_only: false}
      - {type: bind, source: "./ca.pem", target: "/credentials/TIDEMARK_TLSCA", read_only: true}

  "workers":
    <<: *worker
    deploy: {replicas: 3}
    command: ["worker", "--flow=Null"]
    working_dir: /work
    environment:
      <<: *settings
      "FAR_URL":
      "TIDEMARK_USER":
    volumes:
      - /tmp
      - {type: bind, source: ".", target: "/scripts", read_only: true}
      - {type: bind, source: "/srv/done", target: "/srv/done", read_only: false}
      - {type: bind, source: "/srv/lake: $$USER #1", target: "/srv/lake: $$USER #1", read_only: false}
      - {type: bind, source: ".", target: "/work", read_only: false}
      - {type: bind, source: "./ca.pem", target: "/credentials/TIDEMARK_TLSCA", read_only: true}
