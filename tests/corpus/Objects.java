import java.util.concurrent.atomic.AtomicLong;
import sun.misc.Unsafe;

/**
 * Lists its fields as corpus.h says, each after the start of its object, and does so again after a
 * collection for each line of input. Its heap must lie below 4 GB if references are compressed.
 */
public class Objects {
    static class Base { int id; volatile long uses; }
    static class Session extends Base { byte state; short port; char grade; float load; double share; Object peer; }
    static class Queue<T> { static final int LIMIT = 7; T head; java.util.List<T> waiting; volatile long tail; }
    static class Totals { static volatile long requests; static int errors; }

    static final Unsafe UNSAFE = unsafe();
    static final Object[] HOLDER = new Object[1];
    static volatile long sink;

    static long spin(int turns) {
        long sum = 0;
        for (int i = 0; i < turns; i++) sum += leaf(i);
        return sum;
    }

    static long leaf(int i) { return System.nanoTime() + i; }

    public static void main(String[] arguments) throws Exception {
        for (int i = 0; i < 300; i++) sink = spin(1000);
        byte[][] ballast = new byte[64][1000];
        Session session = new Session();
        Queue<String> queue = new Queue<>();
        AtomicLong counter = new AtomicLong();
        long[] few = new long[4], many = new long[50_000];
        Session[] sessions = new Session[3];
        byte[] flags = new byte[9];
        int[] mimic = new int[40];
        Totals.errors++;
        Object[] all = {session, queue, counter, few, many, sessions, flags, mimic};
        StringBuilder out = new StringBuilder(1 << 14);
        for (int round = 0; ; round++) {
            // What was ahead of them dies, so that they move.
            for (int i = round; i < ballast.length; i += 2) ballast[i] = null;
            System.gc();
            for (int i = 0; i < 8; i++) mimic[8 + i] = UNSAFE.getInt(session, 4L * i);
            out.setLength(0);
            for (Class<?> type : new Class<?>[] {Base.class, Session.class}) fields(out, session, type, "Session");
            fields(out, queue, Queue.class, "Queue");
            fields(out, counter, AtomicLong.class, "AtomicLong");
            for (var field : Totals.class.getDeclaredFields()) {
                list(out, "java", Totals.class, UNSAFE.staticFieldOffset(field), size(field.getType()), "Totals." + field.getName());
            }
            element(out, "java", few, 2, "long");
            element(out, "java", many, 40_000, "long");
            element(out, "java", sessions, 1, "Session");
            element(out, "java", flags, 8, "byte");
            list(out, "java", session, 0, 8, "Session.(mark word)");
            for (int i = 8; i < 20; i++) element(out, "trap", mimic, i, "int");
            System.out.println(out.append("start"));
            if (System.in.read() < 0) return;
            sink = all.length + ballast.length;
        }
    }

    static void fields(StringBuilder out, Object object, Class<?> type, String name) {
        for (var field : type.getDeclaredFields()) {
            if (java.lang.reflect.Modifier.isStatic(field.getModifiers())) continue;
            list(out, "java", object, UNSAFE.objectFieldOffset(field), size(field.getType()), name + "." + field.getName());
        }
    }

    static void element(StringBuilder out, String kind, Object array, int index, String type) {
        int size = UNSAFE.arrayIndexScale(array.getClass());
        list(out, kind, array, UNSAFE.arrayBaseOffset(array.getClass()) + (long) index * size, size, type + "[" + index + "]");
    }

    static void list(StringBuilder out, String kind, Object object, long offset, int size, String name) {
        HOLDER[0] = object;
        long slot = UNSAFE.arrayBaseOffset(Object[].class);
        long start = size(Object.class) == 4 ? Integer.toUnsignedLong(UNSAFE.getInt(HOLDER, slot)) : UNSAFE.getLong(HOLDER, slot);
        out.append(start).append(' ').append(kind).append(" 0x").append(Long.toHexString(start + offset));
        out.append(' ').append(size).append(' ').append(name).append('\n');
    }

    static int size(Class<?> type) {
        return UNSAFE.arrayIndexScale(java.lang.reflect.Array.newInstance(type, 0).getClass());
    }

    static Unsafe unsafe() {
        try {
            var field = Unsafe.class.getDeclaredField("theUnsafe");
            field.setAccessible(true);
            return (Unsafe) field.get(null);
        } catch (ReflectiveOperationException error) {
            throw new IllegalStateException(error);
        }
    }
}
