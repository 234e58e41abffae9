# Three servers and an agent. docs/install.md has the commands.
# The cluster directory is ~/bobbin-cluster. Each server and agent mounts only its own subdirectory.
name: bobbin

x-daemon: &daemon
  image: localhost/bobbin
  pull_policy: never
  restart: unless-stopped
  read_only: true

x-server: &server
  <<: *daemon
  command: server --dir /data
  cap_drop: [ALL]

services:
  s1: {<<: *server, volumes: ["~/bobbin-cluster/s1:/data:z"]}
  s2: {<<: *server, volumes: ["~/bobbin-cluster/s2:/data:z"]}
  s3: {<<: *server, volumes: ["~/bobbin-cluster/s3:/data:z"]}

  n1:
    <<: *daemon
    command: agent --config /agents/n1.yaml --dir /data --resources cpu=2,memory=2GiB --private-groups=false
    volumes: ["~/bobbin-cluster/agents:/agents:z", "n1:/data"]

  # The command-line client, with the administrator's certificate: docker compose run --rm bobbin status
  bobbin:
    image: localhost/bobbin
    build: {context: ../.., dockerfile: deploy/container/Containerfile}
    profiles: [by-hand]
    environment: {BOBBIN_CONFIG: /cluster/client.yaml}
    volumes: ["~/bobbin-cluster:/cluster:z"]

volumes:
  n1: {}
