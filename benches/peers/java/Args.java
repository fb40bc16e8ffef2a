import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;

/** The command line, {@code WORKLOAD NAME=VALUE...}, and the corpus that it names. */
final class Args {
    private static final int KEY_BYTES = 16;

    final String workload;
    final byte[][] keys;
    final byte[][] values;
    private final Map<String, String> options =
        new HashMap<>(Map.of("linger-ms", "5", "senders", "1", "buffer-bytes", String.valueOf(64 << 20)));

    Args(String[] words) throws IOException {
        workload = words[0];
        for (int i = 1; i < words.length; i++) {
            String[] pair = words[i].split("=", 2);
            options.put(pair[0], pair[1]);
        }
        var corpus = ByteBuffer.wrap(has("corpus") ? Files.readAllBytes(Path.of(text("corpus"))) : new byte[0]);
        int count = corpus.remaining() / (KEY_BYTES + number("value-bytes"));
        keys = new byte[count][KEY_BYTES];
        values = new byte[count][number("value-bytes")];
        for (int i = 0; i < count; i++) corpus.get(keys[i]).get(values[i]);
    }

    boolean has(String name) {
        return options.containsKey(name);
    }

    /** Empty when absent. */
    String text(String name) {
        return options.getOrDefault(name, "");
    }

    /** Zero when absent. */
    int number(String name) {
        return Integer.parseInt(options.getOrDefault(name, "0"));
    }
}
