import java.util.Arrays;
import java.util.function.LongSupplier;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicIntegerArray;

/**
 * What the Java workloads share. Each runs for as many seconds as its argument says and prints its
 * rate of useful work. Its twin is run with -Dpadded=true and with {@code @Contended} in force.
 */
final class Harness {
    static final boolean PADDED = Boolean.getBoolean("padded");

    /** The flag is in the middle of an array, to keep other objects off its line. */
    private static final AtomicIntegerArray STOPPED = new AtomicIntegerArray(64);

    static boolean running() {
        return STOPPED.get(32) == 0;
    }

    /** Stands for computation: a few nanoseconds a round, all in registers. */
    static long compute(long state, int rounds) {
        for (int i = 0; i < rounds; i++) state = (state ^ state >>> 29) * 0xbf58476d1ce4e5b9L + 1;
        return state;
    }

    /** Runs each worker, which returns its useful operations, on a thread. */
    static void run(String[] args, LongSupplier... workers) throws Exception {
        var tasks = Arrays.stream(workers).map(work -> new FutureTask<>(work::getAsLong)).toList();
        long start = System.nanoTime(), done = 0;
        tasks.forEach(task -> new Thread(task).start());
        Thread.sleep((long) (Double.parseDouble(args[0]) * 1000));
        STOPPED.set(32, 1);
        for (var task : tasks) done += task.get();
        System.out.println(Math.round(done * 1e9 / (System.nanoTime() - start)) + " operations/s");
    }
}
