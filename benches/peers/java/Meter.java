import com.sun.management.OperatingSystemMXBean;
import java.io.File;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Locale;

/** Counts records, commits and time for the result line. */
final class Meter {
    private static final double TICKS_PER_SECOND = 100;

    int records;
    private long checksum;
    private int commits;
    private long wall;
    private final List<Long> latencies = new ArrayList<>();

    /** Starts the wall clock, so that connecting and joining do not count as throughput. */
    void connected() {
        wall = System.nanoTime();
    }

    double wallSeconds() {
        return (System.nanoTime() - wall) / 1e9;
    }

    void count(ByteBuffer key, ByteBuffer value) {
        checksum += (tail(key) ^ tail(value)) + value.remaining();
        records++;
    }

    void count(byte[] key, byte[] value) {
        count(ByteBuffer.wrap(key), ByteBuffer.wrap(value));
    }

    private static long tail(ByteBuffer bytes) {
        return Long.reverseBytes(bytes.getLong(bytes.limit() - 8));
    }

    /** Adds what one of several senders has counted. */
    void absorb(Meter sender) {
        records += sender.records;
        checksum += sender.checksum;
    }

    void sample(long since) {
        latencies.add(System.nanoTime() - since);
    }

    void committed(long since) {
        commits++;
        sample(since);
    }

    /** User and system time of the whole process, less the JIT compiler's threads. */
    static double cpuSeconds() {
        var system = (OperatingSystemMXBean) ManagementFactory.getOperatingSystemMXBean();
        double seconds = system.getProcessCpuTime() / 1e9;
        for (var task : new File("/proc/self/task").listFiles()) {
            try {
                String stat = Files.readString(task.toPath().resolve("stat"));
                String[] fields = stat.substring(stat.lastIndexOf(')') + 2).split(" ");
                if (stat.contains("CompilerThre")) {
                    seconds -= (Long.parseLong(fields[11]) + Long.parseLong(fields[12])) / TICKS_PER_SECOND;
                }
            } catch (IOException ended) {
                // Compiler threads never end, so this was some other thread.
            }
        }
        return seconds;
    }

    private double percentileMs(int percent) {
        return latencies.isEmpty() ? 0 : latencies.get(latencies.size() * percent / 100) / 1e6;
    }

    String resultLine(double cpuAtStart) throws IOException {
        double seconds = wallSeconds();
        double cpu = cpuSeconds() - cpuAtStart;
        Collections.sort(latencies);
        String peak = Files.readString(Path.of("/proc/self/status")).split("VmHWM:\\s*")[1].split(" ")[0];
        return String.format(Locale.ROOT,
            "{\"records\":%d,\"checksum\":%s,\"commits\":%d,\"cpu_s\":%f,\"wall_s\":%f,\"rss_kb\":%s,"
                + "\"p50_ms\":%f,\"p99_ms\":%f}",
            records, Long.toUnsignedString(checksum), commits, cpu, seconds, peak, percentileMs(50), percentileMs(99));
    }
}
