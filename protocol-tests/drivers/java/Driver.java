import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.AuthorizationException;
import org.apache.kafka.common.errors.OutOfOrderSequenceException;
import org.apache.kafka.common.errors.ProducerFencedException;
import org.apache.kafka.common.errors.TimeoutException;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.header.internals.RecordHeaders;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Lets {@code kafka-conformance client} check the Java client, which is used as its Javadoc says. */
public final class Driver {
    private static final ObjectMapper JSON = new ObjectMapper();
    private static final Duration POLL = Duration.ofMillis(100);
    private static final Duration CLOSE = Duration.ofSeconds(5);
    /** How often a call that timed out is made. The Javadoc allows nothing else after a timeout. */
    private static final int MAX_ATTEMPTS = 4;

    private final List<Future<RecordMetadata>> deliveries = new ArrayList<>();
    /** The positions behind the latest poll. */
    private final Map<TopicPartition, OffsetAndMetadata> offsets = new HashMap<>();
    private KafkaProducer<String, String> producer;
    private KafkaConsumer<String, String> consumer;
    private String topic;

    private Driver() {}

    public static void main(String[] arguments) throws IOException, InterruptedException {
        var commands = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        var replies = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        var driver = new Driver();
        for (String line; (line = commands.readLine()) != null; ) {
            replies.println(driver.answer(line));
        }
        System.exit(0);
    }

    private ObjectNode answer(String line) throws JsonProcessingException, InterruptedException {
        try {
            return obey(JSON.readTree(line));
        } catch (KafkaException | IllegalStateException error) {
            return failure("error", error);
        }
    }

    private ObjectNode obey(JsonNode command) throws InterruptedException {
        switch (command.get("command").asText()) {
            case "hello" -> {
                return reply("ok").put("client", "Java").put("version", version());
            }
            case "producer" -> openProducer(command);
            case "consumer" -> openConsumer(command);
            case "processor" -> openProcessor(command);
            case "send" -> send(command);
            case "flush" -> {
                return flush();
            }
            case "begin" -> producer.beginTransaction();
            case "commit" -> {
                return commit();
            }
            case "abort" -> abort();
            case "poll" -> {
                return poll();
            }
            case "seek" -> consumer.seek(
                    new TopicPartition(topic, command.get("partition").asInt()), command.get("offset").asLong());
            case "close" -> close();
            default -> {
                return reply("unsupported").put("message", "no such command");
            }
        }
        return reply("ok");
    }

    private void openProducer(JsonNode command) {
        var config = new HashMap<String, Object>();
        config.put("bootstrap.servers", command.get("bootstrap").asText());
        config.put("enable.idempotence", true);
        config.put("compression.type", command.get("compression").asText());
        config.put("request.timeout.ms", command.get("request_timeout_ms").asInt());
        config.put("delivery.timeout.ms", command.get("delivery_timeout_ms").asInt());
        config.put("max.block.ms", command.get("delivery_timeout_ms").asInt());
        String id = command.get("transactional_id").textValue();
        if (id != null) {
            config.put("transactional.id", id);
            config.put("transaction.timeout.ms", command.get("transaction_timeout_ms").asInt());
        }
        producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer());
        if (id != null) {
            persist(producer::initTransactions);
        }
    }

    private void openConsumer(JsonNode command) {
        var config = new HashMap<String, Object>();
        config.put("isolation.level", command.get("isolation").asText());
        config.put("max.partition.fetch.bytes", command.get("partition_max_bytes").asInt());
        createConsumer(command, config);
        var partitions = new ArrayList<TopicPartition>();
        for (int partition = 0; partition < command.get("partitions").asInt(); partition++) {
            partitions.add(new TopicPartition(topic, partition));
        }
        consumer.assign(partitions);
        JsonNode start = command.get("start");
        if (start.isNumber()) {
            partitions.forEach(partition -> consumer.seek(partition, start.asLong()));
        } else {
            consumer.seekToEnd(partitions);
        }
    }

    private void openProcessor(JsonNode command) {
        openProducer(command);
        String protocol = command.get("group_protocol").asText();
        var config = new HashMap<String, Object>();
        config.put("isolation.level", "read_committed");
        config.put("group.id", command.get("group").asText());
        config.put("group.protocol", protocol);
        if (protocol.equals("classic")) {
            config.put("session.timeout.ms", command.get("session_timeout_ms").asInt());
            config.put("heartbeat.interval.ms", command.get("heartbeat_interval_ms").asInt());
        }
        createConsumer(command, config);
        consumer.subscribe(List.of(topic));
    }

    private void createConsumer(JsonNode command, Map<String, Object> config) {
        config.put("bootstrap.servers", command.get("bootstrap").asText());
        config.put("enable.auto.commit", false);
        config.put("auto.offset.reset", "earliest");
        consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer());
        topic = command.get("topic").asText();
    }

    private void send(JsonNode command) {
        // A JVM that has just started can need longer for a topic's metadata than one send may block.
        persist(() -> producer.partitionsFor(command.get("topic").asText()));
        var headers = new RecordHeaders();
        for (JsonNode pair : command.get("headers")) {
            String value = pair.get(1).textValue();
            headers.add(pair.get(0).asText(), value == null ? null : value.getBytes(StandardCharsets.UTF_8));
        }
        JsonNode timestamp = command.get("timestamp");
        deliveries.add(producer.send(new ProducerRecord<>(
                command.get("topic").asText(),
                command.get("partition").asInt(),
                timestamp.isNull() ? null : Long.valueOf(timestamp.asLong()),
                command.get("key").textValue(),
                command.get("value").textValue(),
                headers)));
    }

    private ObjectNode flush() throws InterruptedException {
        producer.flush();
        ObjectNode reply = reply("ok");
        ArrayNode results = reply.putArray("deliveries");
        for (Future<RecordMetadata> delivery : deliveries) {
            try {
                RecordMetadata stored = delivery.get();
                results.add(reply("written").put("offset", stored.hasOffset() ? Long.valueOf(stored.offset()) : null));
            } catch (ExecutionException error) {
                // No exception promises that the record is not in the log.
                results.add(failure("unknown", error.getCause()));
            }
        }
        deliveries.clear();
        return reply;
    }

    private ObjectNode commit() {
        deliveries.clear();
        try {
            if (!offsets.isEmpty()) {
                persist(() -> producer.sendOffsetsToTransaction(offsets, consumer.groupMetadata()));
            }
            persist(producer::commitTransaction);
            return reply("committed");
        } catch (ProducerFencedException | OutOfOrderSequenceException | AuthorizationException
                | TimeoutException | IllegalStateException error) {
            return failure("unknown", error);
        } catch (KafkaException error) {
            try {
                abort();
                return failure("aborted", error);
            } catch (KafkaException | IllegalStateException fatal) {
                return failure("unknown", error);
            }
        }
    }

    private void abort() {
        deliveries.clear();
        persist(producer::abortTransaction);
        if (consumer == null) {
            return;
        }
        Map<TopicPartition, OffsetAndMetadata> committed = consumer.committed(consumer.assignment());
        for (TopicPartition partition : consumer.assignment()) {
            if (committed.get(partition) == null) {
                consumer.seekToBeginning(List.of(partition));
            } else {
                consumer.seek(partition, committed.get(partition));
            }
        }
    }

    private ObjectNode poll() {
        ConsumerRecords<String, String> polled = consumer.poll(POLL);
        offsets.clear();
        offsets.putAll(polled.nextOffsets());
        ObjectNode reply = reply("ok");
        ArrayNode records = reply.putArray("records");
        for (ConsumerRecord<String, String> record : polled) {
            ArrayNode headers = records.addObject()
                    .put("partition", record.partition())
                    .put("offset", record.offset())
                    .put("key", record.key())
                    .put("value", record.value())
                    .put("timestamp", record.timestamp())
                    .putArray("headers");
            for (Header header : record.headers()) {
                byte[] value = header.value();
                headers.addArray().add(header.key()).add(value == null ? null : new String(value, StandardCharsets.UTF_8));
            }
        }
        return reply;
    }

    private void close() {
        if (producer != null) {
            producer.close(CLOSE);
        }
        if (consumer != null) {
            consumer.close();
        }
    }

    private static String version() {
        try (var file = KafkaProducer.class.getResourceAsStream("/kafka/kafka-version.properties")) {
            var properties = new Properties();
            properties.load(file);
            return properties.getProperty("version");
        } catch (IOException error) {
            return "unknown";
        }
    }

    private static void persist(Runnable call) {
        for (int attempt = 1; ; attempt++) {
            try {
                call.run();
                return;
            } catch (TimeoutException error) {
                if (attempt == MAX_ATTEMPTS) {
                    throw error;
                }
            }
        }
    }

    private static ObjectNode reply(String result) {
        return JSON.createObjectNode().put("result", result);
    }

    private static ObjectNode failure(String result, Throwable error) {
        return reply(result).put("message", error.getCause() == null ? error.toString() : error + ": " + error.getCause());
    }
}
