# A ring of three members on one machine. From the repository's root:
#
#   docker compose -f deploy/compose.yaml up -d --build
#   docker compose -f deploy/compose.yaml exec peer1 peer status --ring --wait
name: kringle

x-peer: &peer
  image: kringle
  pull_policy: never
  restart: unless-stopped
  # A peer hands over for at most 10 s.
  stop_grace_period: 20s
  cap_drop: [ALL]
  ulimits:
    nofile: 65536

x-joiner: &joiner
  <<: *peer
  depends_on:
    ticket:
      condition: service_completed_successfully
  entrypoint: [sh, -c, 'exec peer up --join "$$(cat /ticket/ticket)"']

services:
  peer1:
    <<: *peer
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    hostname: peer1
    environment:
      PEER_ANNOUNCE: /dns4/peer1/tcp/7420
    ports: ["127.0.0.1:7421:7421"]
    volumes: ["peer1:/data"]

  # This asks the founder for a ticket, leaves it for the other two, and ends.
  ticket:
    <<: *peer
    restart: "no"
    depends_on:
      peer1:
        condition: service_healthy
    network_mode: service:peer1
    healthcheck:
      disable: true
    entrypoint: [sh, -c, "peer invite --data /founder --expires 1h > /data/ticket"]
    volumes: ["peer1:/founder:ro", "ticket:/data"]

  peer2:
    <<: *joiner
    hostname: peer2
    environment:
      PEER_ANNOUNCE: /dns4/peer2/tcp/7420
    volumes: ["peer2:/data", "ticket:/ticket:ro"]

  peer3:
    <<: *joiner
    hostname: peer3
    environment:
      PEER_ANNOUNCE: /dns4/peer3/tcp/7420
    volumes: ["peer3:/data", "ticket:/ticket:ro"]

volumes:
  peer1:
  peer2:
  peer3:
  ticket:
