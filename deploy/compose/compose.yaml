# The whole chain, with no logins: docker compose -f deploy/compose/compose.yaml up --build
name: backfill-demo

x-mongo: &mongo
  image: mongo:8.0
  volumes: [./scripts:/scripts:ro]
x-kafka: &kafka
  image: apache/kafka:4.1.2

services:
  mongo:
    <<: *mongo
    command: [--replSet, demo, --bind_ip_all]
    healthcheck:
      test: [CMD, mongosh, --quiet, --file, /scripts/initiate.js]
      interval: 5s
      timeout: 20s
      retries: 30

  seed:
    <<: *mongo
    entrypoint: [mongosh, --quiet, "mongodb://mongo/tickets", --file, /scripts/seed.js]
    depends_on: { mongo: { condition: service_healthy } }

  application:
    <<: *mongo
    init: true
    entrypoint: [mongosh, --quiet, "mongodb://mongo/tickets", --file, /scripts/application.js]
    depends_on: { seed: { condition: service_completed_successfully } }

  kafka:
    <<: *kafka
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_NUM_PARTITIONS: 3
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --list]
      interval: 10s
      timeout: 30s
      retries: 30

  connect:
    build: ./connect
    ports: ["127.0.0.1:8083:8083"]
    depends_on:
      kafka: { condition: service_healthy }
      seed: { condition: service_completed_successfully }

  consumer:
    <<: *kafka
    init: true
    entrypoint: [sh, /scripts/consumer.sh]
    volumes: [./scripts:/scripts:ro]
    depends_on: { kafka: { condition: service_healthy } }
    # Healthy once it has committed one of the application's events: the whole chain then flows.
    healthcheck:
      test:
        - CMD-SHELL
        - >-
          /opt/kafka/bin/kafka-consumer-groups.sh --bootstrap-server kafka:9092 --describe --group search-indexer
          | grep -E 't_work_order +[0-9]+ +[1-9]'
      interval: 10s
      timeout: 30s
      retries: 60

  backfill:
    build: { context: ../.., dockerfile: deploy/Dockerfile }
    command: [run, --yes, --metrics-addr, ":9464", /etc/backfill/job.yaml]
    environment:
      MONGODB_URI: mongodb://mongo/?replicaSet=demo
      KAFKA_BROKERS: kafka:9092
      CONNECT_URL: http://connect:8083
    volumes: [./job:/etc/backfill:ro]
    ports: ["127.0.0.1:9464:9464"]
    stop_grace_period: 2m
    depends_on:
      application: { condition: service_started }
      connect: { condition: service_started }
      consumer: { condition: service_healthy }

  prometheus:
    image: prom/prometheus:v3.5.0
    command: [--config.file=/etc/prometheus/prometheus.yaml, --storage.tsdb.path=/prometheus]
    volumes: [../prometheus:/etc/prometheus:ro]
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.2.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/backfill.json
    volumes:
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../grafana/dashboards:/etc/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [prometheus]
