import java.nio.ByteBuffer;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.errors.StreamsUncaughtExceptionHandler.StreamThreadExceptionResponse;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/**
 * Kafka Streams with exactly_once_v2, on one stream thread. The store is in memory and cached, so that, as in a
 * pipeline, each input has an output and the changelog has each changed key once per commit. {@code api=uncached}
 * logs every change instead.
 */
final class StreamsCount implements Processor<byte[], byte[], byte[], byte[]> {
    private final Run run;
    private final CompletableFuture<Void> finished;
    private ProcessorContext<byte[], byte[]> context;
    private KeyValueStore<Bytes, Long> counts;

    private StreamsCount(Run run, CompletableFuture<Void> finished) {
        this.run = run;
        this.finished = finished;
    }

    @Override
    public void init(ProcessorContext<byte[], byte[]> context) {
        this.context = context;
        counts = context.getStateStore(run.args.text("topic"));
    }

    @Override
    public void process(Record<byte[], byte[]> record) {
        if (run.meter.records == 0) run.meter.connected();
        var key = Bytes.wrap(record.key());
        Long before = counts.get(key);
        long count = before == null ? 1 : before + 1;
        counts.put(key, count);
        byte[] value = ByteBuffer.allocate(Long.BYTES).putLong(count).array();
        context.forward(record.withValue(value));
        run.meter.count(record.key(), value);
        if (run.meter.records == run.total) finished.complete(null);
    }

    private static Topology topology(Run run, CompletableFuture<Void> finished) {
        // Named after the input, the store has the changelog topic that a pipeline would have.
        String input = run.args.text("topic");
        var store = Stores.keyValueStoreBuilder(Stores.inMemoryKeyValueStore(input), Serdes.Bytes(), Serdes.Long());
        var bytes = Serdes.ByteArray();
        return new Topology()
            .addSource("input", bytes.deserializer(), bytes.deserializer(), input)
            .addProcessor("counter", () -> new StreamsCount(run, finished), "input")
            .addStateStore(run.args.text("api").equals("uncached") ? store : store.withCachingEnabled(), "counter")
            .addSink("output", run.output, bytes.serializer(), bytes.serializer(), "counter");
    }

    static void count(Run run) throws Exception {
        var config = run.connection();
        run.batching().forEach((name, value) -> config.put(StreamsConfig.producerPrefix(name), value));
        // The linger stays at Streams' own 100 ms, which a commit cuts short.
        config.putAll(Map.of("application.id", run.id, "processing.guarantee", StreamsConfig.EXACTLY_ONCE_V2,
            "commit.interval.ms", Run.COMMIT_INTERVAL_NS / 1_000_000, "state.dir", run.args.text("scratch"),
            "statestore.cache.max.bytes", 256L << 20, "max.poll.records", 10_000,
            "buffered.records.per.partition", 100_000));
        var finished = new CompletableFuture<Void>();
        var streams = new KafkaStreams(topology(run, finished), new StreamsConfig(config));
        streams.setUncaughtExceptionHandler(error -> {
            finished.completeExceptionally(error);
            return StreamThreadExceptionResponse.SHUTDOWN_CLIENT;
        });
        // Closing makes the last commit, as a pipeline's shutdown does.
        try (streams) {
            streams.start();
            finished.get();
        }
        streams.cleanUp();
    }
}
