FROM maven:3.9-eclipse-temurin-21 AS plugin
RUN mvn --batch-mode dependency:unpack -DoutputDirectory=/plugins \
    -Dartifact=io.debezium:debezium-connector-mongodb:3.3.1.Final:tar.gz:plugin

FROM apache/kafka:4.1.2
COPY --from=plugin /plugins /plugins
COPY worker.properties debezium.properties /etc/connect/
ENTRYPOINT ["/opt/kafka/bin/connect-standalone.sh", "/etc/connect/worker.properties", "/etc/connect/debezium.properties"]
