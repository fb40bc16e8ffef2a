import java.io.IOException;

/** The workloads of a transactional producer. */
final class Transactions {
    private Transactions() {}

    static void bulk(Run run) throws IOException {
        var producer = run.producer(true);
        while (run.meter.records < run.total) {
            producer.beginTransaction();
            long began = System.nanoTime();
            while (run.meter.records < run.total && System.nanoTime() - began < Run.COMMIT_INTERVAL_NS) {
                for (int n = Math.min(Run.STRIDE, run.total - run.meter.records); n > 0; n--) {
                    producer.send(run.next(null), run.delivered);
                }
            }
            long ending = System.nanoTime();
            producer.commitTransaction();
            run.meter.committed(ending);
        }
    }

    static void commitRate(Run run) throws IOException {
        var producer = run.producer(true);
        do {
            long began = System.nanoTime();
            producer.beginTransaction();
            for (int i = 0; i < 10; i++) producer.send(run.next(i % 3), run.delivered);
            producer.commitTransaction();
            run.meter.committed(began);
        } while (run.meter.wallSeconds() < run.args.number("seconds"));
    }
}
