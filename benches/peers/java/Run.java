import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashMap;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.Callback;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.Deserializer;

/** One pass over a workload: its names, its meter, and its clients with their settings. */
final class Run {
    /** Records between looks at the clock, and between latency samples. */
    static final int STRIDE = 256;
    static final long COMMIT_INTERVAL_NS = 100_000_000;

    final Args args;
    final String output;
    final String id;
    final int total;
    final Meter meter = new Meter();
    /** A failure ends the process at once, since the client would swallow an exception. */
    final Callback delivered = (metadata, error) -> {
        if (error != null) {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        }
    };
    private final Deque<AutoCloseable> clients = new ArrayDeque<>();

    Run(Args args, String output, String id) {
        this.args = args;
        this.output = output;
        this.id = id;
        total = args.number("records");
    }

    /** The record at {@code index} of the repeated corpus, counted by {@code counter}. */
    ProducerRecord<byte[], byte[]> record(int index, Integer partition, Meter counter) {
        int i = index % args.keys.length;
        counter.count(args.keys[i], args.values[i]);
        return new ProducerRecord<>(output, partition, args.keys[i], args.values[i]);
    }

    ProducerRecord<byte[], byte[]> next(Integer partition) {
        return record(meter.records, partition, meter);
    }

    Map<String, Object> connection() throws IOException {
        var config = new HashMap<String, Object>(Map.of("bootstrap.servers", args.text("bootstrap"),
            "send.buffer.bytes", -1, "receive.buffer.bytes", -1, "enable.metrics.push", false));
        if (args.has("backoff-ms")) config.put("retry.backoff.ms", args.text("backoff-ms"));
        if (args.has("tls")) {
            var directory = Path.of(args.text("tls"));
            config.putAll(Map.of("security.protocol", "SSL", "ssl.truststore.type", "PEM", "ssl.keystore.type", "PEM",
                "ssl.truststore.certificates", Files.readString(directory.resolve("ca.pem")),
                "ssl.keystore.certificate.chain", Files.readString(directory.resolve("client.pem")),
                "ssl.keystore.key", Files.readString(directory.resolve("client.key"))));
        }
        return config;
    }

    Map<String, Object> batching() {
        // Every open batch takes its full size from the buffer, so many partitions need smaller ones.
        int buffer = args.number("buffer-bytes");
        int batch = Math.min(1_000_000, buffer / 2 / args.number("partitions"));
        return Map.of("batch.size", batch, "buffer.memory", (long) buffer, "max.request.size", 8 << 20,
            "compression.type", args.text("codec"));
    }

    KafkaProducer<byte[], byte[]> producer(boolean transactional) throws IOException {
        var config = connection();
        config.putAll(batching());
        config.putAll(Map.of("acks", "all", "enable.idempotence", true, "linger.ms", args.number("linger-ms")));
        if (args.has("zstd-level")) config.put("compression.zstd.level", args.number("zstd-level"));
        if (transactional) config.put("transactional.id", id);
        var producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer());
        clients.push(producer);
        if (transactional) {
            producer.initTransactions();
        } else {
            producer.send(next(null), delivered);
            producer.flush();
        }
        meter.connected();
        return producer;
    }

    <T> KafkaConsumer<T, T> consumer(Deserializer<T> deserializer, boolean grouped) throws IOException {
        var config = connection();
        config.putAll(Map.of("isolation.level", "read_committed", "check.crcs", true, "enable.auto.commit", false,
            "auto.offset.reset", "earliest", "max.poll.records", 10_000));
        if (grouped) config.put("group.id", id);
        var consumer = new KafkaConsumer<>(config, deserializer, deserializer);
        clients.push(consumer);
        return consumer;
    }

    void closeClients() throws Exception {
        for (var client : clients) client.close();
    }
}
