"""Lets `kafka-conformance client` check librdkafka, through its makers' Python binding."""

import json
import sys
from collections.abc import Callable
from typing import Any

from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_END,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
    libversion,
)

Json = dict[str, Any]

POLL_SECONDS = 0.1
OFFSETS_SECONDS = 10
# How often a call is made whose error says that it can be repeated.
MAX_ATTEMPTS = 4


def persist(call: Callable[[], object]) -> None:
    for attempt in range(1, MAX_ATTEMPTS + 1):
        try:
            call()
            return
        except KafkaException as error:
            if attempt == MAX_ATTEMPTS or not error.args[0].retriable():
                raise


def failure(result: str, error: object) -> Json:
    return {"result": result, "message": str(error)}


def text(data: str | bytes | None) -> str | None:
    return data.decode(errors="replace") if isinstance(data, bytes) else data


def describe(message: Message) -> Json:
    headers = message.headers() or []
    pairs = headers.items() if isinstance(headers, dict) else headers
    return {
        "partition": message.partition(),
        "offset": message.offset(),
        "key": text(message.key()),
        "value": text(message.value()),
        "headers": [[name, text(value)] for name, value in pairs],
        "timestamp": message.timestamp()[1],
    }


class Driver:
    """Each `do_` method is a command. One that returns nothing has succeeded."""

    producer: Producer
    consumer: Consumer
    topic: str

    def __init__(self) -> None:
        self.deliveries: list[Json] = []
        self.is_member = False
        self.offsets: list[TopicPartition] = []

    def do_hello(self, _: Json) -> Json:
        return {"result": "ok", "client": "librdkafka", "version": libversion()[0]}

    def do_producer(self, command: Json) -> None:
        config = {
            "bootstrap.servers": command["bootstrap"],
            "enable.idempotence": True,
            "compression.type": command["compression"],
            "request.timeout.ms": command["request_timeout_ms"],
            "socket.timeout.ms": command["request_timeout_ms"],
            "delivery.timeout.ms": command["delivery_timeout_ms"],
        }
        if command["transactional_id"] is not None:
            config["transactional.id"] = command["transactional_id"]
            config["transaction.timeout.ms"] = command["transaction_timeout_ms"]
        self.producer = Producer(config)
        if command["transactional_id"] is not None:
            persist(self.producer.init_transactions)

    def create_consumer(self, command: Json, config: Json) -> None:
        usual = {
            "bootstrap.servers": command["bootstrap"],
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
            "check.crcs": True,
        }
        self.consumer, self.topic = Consumer(usual | config), command["topic"]

    def do_consumer(self, command: Json) -> None:
        config = {
            # The binding needs a name even for a consumer that joins no group.
            "group.id": command["topic"],
            "isolation.level": command["isolation"],
            "max.partition.fetch.bytes": command["partition_max_bytes"],
        }
        self.create_consumer(command, config)
        start = OFFSET_END if command["start"] == "end" else command["start"]
        self.consumer.assign([TopicPartition(self.topic, it, start) for it in range(command["partitions"])])

    def do_processor(self, command: Json) -> None:
        self.do_producer(command)
        config = {
            "group.id": command["group"],
            "group.protocol": command["group_protocol"],
            "isolation.level": "read_committed",
        }
        if command["group_protocol"] == "classic":
            config["session.timeout.ms"] = command["session_timeout_ms"]
            config["heartbeat.interval.ms"] = command["heartbeat_interval_ms"]
        self.create_consumer(command, config)
        self.consumer.subscribe([self.topic])
        self.is_member = True

    def do_send(self, command: Json) -> None:
        delivery: Json = {}

        def report(error: KafkaError | None, message: Message) -> None:
            # The binding does not pass on whether a failed record was possibly persisted.
            offset = message.offset()
            written = {"result": "written", "offset": offset if offset is not None and offset >= 0 else None}
            delivery.update(written if error is None else failure("unknown", error))

        self.producer.produce(
            command["topic"],
            value=command["value"],
            key=command["key"],
            partition=command["partition"],
            headers=[(name, value) for name, value in command["headers"]],
            timestamp=command["timestamp"] or 0,
            on_delivery=report,
        )
        self.deliveries.append(delivery)

    def do_flush(self, _: Json) -> Json:
        try:
            self.producer.flush()
        except (KafkaException, SystemError) as fatal:
            # The binding raises a fatal error once, as a SystemError if a report is due at the same time.
            print(fatal, file=sys.stderr)
            self.producer.flush()
        deliveries, self.deliveries = self.deliveries, []
        return {"result": "ok", "deliveries": [it or failure("unknown", "no report") for it in deliveries]}

    def do_begin(self, _: Json) -> None:
        self.producer.begin_transaction()

    def do_commit(self, command: Json) -> Json:
        self.deliveries = []
        try:
            if self.is_member:
                member = self.consumer.consumer_group_metadata()
                persist(
                    lambda: self.producer.send_offsets_to_transaction(self.offsets, member, OFFSETS_SECONDS)
                )
            persist(self.producer.commit_transaction)
        except KafkaException as error:
            if not error.args[0].txn_requires_abort():
                return failure("unknown", error)
            try:
                self.do_abort(command)
            except KafkaException as fatal:
                return failure("unknown", fatal)
            return failure("aborted", error)
        return {"result": "committed"}

    def do_abort(self, _: Json) -> None:
        self.deliveries = []
        persist(self.producer.abort_transaction)
        if self.is_member and (assigned := self.consumer.assignment()):
            for place in self.consumer.committed(assigned):
                offset = place.offset if place.offset >= 0 else OFFSET_BEGINNING
                self.consumer.seek(TopicPartition(place.topic, place.partition, offset))

    def do_poll(self, _: Json) -> Json:
        # One record at a time: a rebalance in the middle of a poll would outdate the records before it.
        message = self.consumer.poll(POLL_SECONDS)
        if message is None:
            return {"result": "ok", "records": []}
        if message.error() is not None:
            return failure("error", message.error())
        if self.is_member:
            self.offsets = self.consumer.position(self.consumer.assignment())
        return {"result": "ok", "records": [describe(message)]}

    def do_seek(self, command: Json) -> None:
        self.consumer.seek(TopicPartition(self.topic, command["partition"], command["offset"]))

    def do_close(self, _: Json) -> None:
        if hasattr(self, "producer"):
            del self.producer
        if hasattr(self, "consumer"):
            self.consumer.close()

    def answer(self, command: Json) -> Json:
        method = getattr(self, f"do_{command['command']}", None)
        if method is None:
            return failure("unsupported", "no such command")
        try:
            return method(command) or {"result": "ok"}
        except (KafkaException, BufferError) as error:
            return failure("error", error)


def main() -> None:
    driver = Driver()
    for line in sys.stdin.buffer:
        print(json.dumps(driver.answer(json.loads(line))), flush=True)


if __name__ == "__main__":
    main()
