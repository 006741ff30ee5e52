/** Two threads count in neighbouring fields, or with "monitor" both in one synchronized method. */
final class Stats {
    // The first fills the gap after the header, so that no line can end between the other two.
    private volatile int id, produced, consumed;

    synchronized void add() {
        produced++;
    }

    public static void main(String[] args) throws Exception {
        var stats = new Stats();
        Runnable produce = () -> { for (;;) stats.produced++; };
        Runnable consume = () -> { for (;;) stats.consumed++; };
        Runnable add = () -> { for (;;) stats.add(); };
        for (var work : args[0].equals("monitor") ? new Runnable[] {add, add} : new Runnable[] {produce, consume}) {
            var thread = new Thread(work);
            thread.setDaemon(true);
            thread.start();
        }
        Thread.sleep(500);
        System.gc();
        Thread.sleep(60_000);
    }
}
