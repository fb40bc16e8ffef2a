"""Serves librdkafka's mock cluster on loopback. It prints the addresses, and stops when stdin ends."""

import sys

from confluent_kafka import Producer

# The cluster lives as long as the client that asked for it.
owner = Producer({"test.mock.num.brokers": 3, "log_level": 3})
brokers = owner.list_topics(timeout=30).brokers.values()
print(",".join(f"{broker.host}:{broker.port}" for broker in brokers), flush=True)
sys.stdin.read()
