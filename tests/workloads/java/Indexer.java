import java.util.TreeMap;

/** Threads build and drop indexes of their own. */
final class Indexer {
    static long index() {
        long entries = 0, key = 0;
        while (Harness.running()) {
            var index = new TreeMap<Long, String>();
            for (int i = 0; i < 1000; i++) index.put(key = Harness.compute(key, 1), "entry" + i);
            entries += index.size();
        }
        return entries;
    }

    public static void main(String[] args) throws Exception {
        Harness.run(args, Indexer::index, Indexer::index);
    }
}
