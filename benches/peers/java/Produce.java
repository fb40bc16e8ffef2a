import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.producer.Callback;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.clients.producer.RecordMetadata;

/** The workloads of a producer without transactions. */
final class Produce {
    private Produce() {}

    /** Callbacks run on the producer's one network thread, so the samples need no lock. */
    private static Callback timed(Run run, long since) {
        return (metadata, error) -> {
            run.meter.sample(since);
            run.delivered.onCompletion(metadata, error);
        };
    }

    private static Meter sendAll(Run run, Producer<byte[], byte[]> producer, int start, int end) {
        var meter = new Meter();
        for (int i = start; i < end; i++) {
            var callback = i % Run.STRIDE == 0 ? timed(run, System.nanoTime()) : run.delivered;
            producer.send(run.record(i, null, meter), callback);
        }
        return meter;
    }

    static void bulk(Run run) throws Exception {
        var producer = run.producer(false);
        var running = new ArrayList<Future<Meter>>();
        long rest = run.total - 1;
        int senders = run.args.number("senders");
        for (int sender = 0; sender < senders; sender++) {
            int start = 1 + (int) (rest * sender / senders);
            int end = 1 + (int) (rest * (sender + 1) / senders);
            var task = new FutureTask<>(() -> sendAll(run, producer, start, end));
            running.add(task);
            new Thread(task).start();
        }
        for (var task : running) run.meter.absorb(task.get());
        producer.flush();
    }

    static void awaited(Run run) throws Exception {
        var producer = run.producer(false);
        var pending = new ArrayDeque<Future<RecordMetadata>>();
        int window = run.args.number("window");
        while (run.meter.records < run.total) {
            pending.add(producer.send(run.next(null)));
            if (pending.size() == window) pending.remove().get();
        }
        for (var delivery : pending) delivery.get();
    }

    static void serial(Run run) throws Exception {
        var producer = run.producer(false);
        while (run.meter.records < run.total) {
            long sent = System.nanoTime();
            producer.send(run.next(null)).get();
            run.meter.sample(sent);
        }
    }

    /** A paced run alone makes too few requests for the JIT to compile their path. */
    static void rehearse(Run run) throws Exception {
        var producer = run.producer(false);
        for (int i = 0; i < 20_000; i++) {
            producer.send(run.next(null), timed(run, System.nanoTime()));
            producer.flush();
        }
        run.closeClients();
    }

    static void paced(Run run) throws Exception {
        var producer = run.producer(false);
        long interval = 1_000_000_000L / run.args.number("rate");
        for (long due = System.nanoTime() + interval; run.meter.records < run.total; due += interval) {
            while (due - System.nanoTime() > 0) LockSupport.parkNanos(due - System.nanoTime());
            producer.send(run.next(null), timed(run, due));
        }
        producer.flush();
    }
}
