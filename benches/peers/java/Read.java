import java.io.IOException;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteBufferDeserializer;

/** The workloads of a consumer. */
final class Read {
    private static final Duration POLL = Duration.ofSeconds(1);

    private Read() {}

    private static <T> ConsumerRecords<T, T> poll(Run run, Consumer<T, T> consumer) {
        var polled = consumer.poll(POLL);
        if (run.meter.records == 0) run.meter.connected();
        return polled;
    }

    static void consume(Run run) throws IOException {
        var consumer = run.consumer(new ByteBufferDeserializer(), false);
        var partitions = IntStream.range(0, run.args.number("partitions"));
        consumer.assign(partitions.mapToObj(p -> new TopicPartition(run.args.text("topic"), p)).toList());
        while (run.meter.records < run.total) poll(run, consumer).forEach(r -> run.meter.count(r.key(), r.value()));
    }

    static void copy(Run run) throws IOException {
        var producer = run.producer(true);
        var consumer = run.consumer(new ByteArrayDeserializer(), true);
        consumer.subscribe(List.of(run.args.text("topic")));
        while (run.meter.records < run.total) {
            producer.beginTransaction();
            var offsets = new HashMap<TopicPartition, OffsetAndMetadata>();
            long began = System.nanoTime();
            while (run.meter.records < run.total && System.nanoTime() - began < Run.COMMIT_INTERVAL_NS) {
                var polled = poll(run, consumer);
                polled.forEach(r -> {
                    run.meter.count(r.key(), r.value());
                    producer.send(new ProducerRecord<>(run.output, r.key(), r.value()), run.delivered);
                });
                offsets.putAll(polled.nextOffsets());
            }
            long ending = System.nanoTime();
            producer.sendOffsetsToTransaction(offsets, consumer.groupMetadata());
            producer.commitTransaction();
            run.meter.committed(ending);
        }
    }
}
