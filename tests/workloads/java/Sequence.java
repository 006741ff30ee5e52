import java.util.concurrent.atomic.AtomicLongArray;

/** Threads draw identifiers from one atomic sequence, which has its line to itself. */
final class Sequence {
    private static final AtomicLongArray NEXT = new AtomicLongArray(32);

    static long draw() {
        long drawn = 0;
        for (long hash = 0; Harness.running(); drawn++) {
            hash = Harness.compute(hash + NEXT.getAndIncrement(16), 4);
            if (hash == 0) drawn--;
        }
        return drawn;
    }

    public static void main(String[] args) throws Exception {
        Harness.run(args, Sequence::draw, Sequence::draw);
    }
}
