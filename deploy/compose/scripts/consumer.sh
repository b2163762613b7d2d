#!/bin/sh
# Takes about 500 events a second: the pipe makes the consumer wait for awk.
/opt/kafka/bin/kafka-console-consumer.sh --bootstrap-server kafka:9092 \
	--topic cdc.tickets.t_work_order --group search-indexer --from-beginning \
	--consumer-property auto.commit.interval.ms=1000 |
	awk 'NR % 100 == 0 { system("sleep 0.2") }'
