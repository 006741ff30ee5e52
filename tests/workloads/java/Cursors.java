import jdk.internal.vm.annotation.Contended;

/** A journal's two volatile cursors, each advanced by a thread of its own. */
final class Cursors {
    /** Fills the gap after the header, so that the cursors share a word and hence a line. */
    int epoch;

    @Contended volatile int appended;
    @Contended volatile int flushed;

    long append() {
        long entries = 0;
        for (long entry = 0; Harness.running(); entries++) {
            entry = Harness.compute(entry, 4);
            appended += (int) entry;
        }
        return entries;
    }

    long flush() {
        long entries = 0;
        for (long entry = 1; Harness.running(); entries++) {
            entry = Harness.compute(entry, 4);
            flushed += (int) entry;
        }
        return entries;
    }

    public static void main(String[] args) throws Exception {
        var cursors = new Cursors();
        Harness.run(args, cursors::append, cursors::flush);
    }
}
