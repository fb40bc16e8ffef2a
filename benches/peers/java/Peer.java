/**
 * The Java client, and Kafka Streams for {@code count}. With {@code warm=TOPIC} it first does the whole workload
 * once, unmeasured, writing there.
 */
public final class Peer {
    private Peer() {}

    private static void perform(Run run, boolean measured) throws Exception {
        double cpu = Meter.cpuSeconds();
        switch (run.args.workload) {
            case "produce" -> Produce.bulk(run);
            case "produce-await" -> Produce.awaited(run);
            case "produce-serial" -> Produce.serial(run);
            case "produce-paced" -> Produce.paced(run);
            case "txn-produce" -> Transactions.bulk(run);
            case "commit-rate" -> Transactions.commitRate(run);
            case "consume" -> Read.consume(run);
            case "copy" -> Read.copy(run);
            case "count" -> StreamsCount.count(run);
            default -> throw new IllegalArgumentException("unknown workload " + run.args.workload);
        }
        if (measured) System.out.println(run.meter.resultLine(cpu));
        run.closeClients();
    }

    public static void main(String[] words) throws Exception {
        var args = new Args(words);
        if (args.has("warm")) {
            if (args.has("rate")) Produce.rehearse(new Run(args, args.text("warm"), args.text("warm")));
            perform(new Run(args, args.text("warm"), args.text("warm")), false);
            System.gc();
        }
        perform(new Run(args, args.text(args.has("output") ? "output" : "topic"), args.text("id")), true);
    }
}
