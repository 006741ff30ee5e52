import java.util.concurrent.atomic.AtomicIntegerArray;

/** A striped counter whose stripes are neighbouring elements of an array. */
final class Stripes {
    private static final int STRIDE = Harness.PADDED ? 32 : 1;
    private static final AtomicIntegerArray CELLS = new AtomicIntegerArray(128);

    static long count(int stripe) {
        long events = 0;
        for (long event = stripe; Harness.running(); events++) {
            event = Harness.compute(event, 4);
            CELLS.getAndAdd(32 + stripe * STRIDE, (int) event);
        }
        return events;
    }

    public static void main(String[] args) throws Exception {
        Harness.run(args, () -> count(0), () -> count(1));
    }
}
