public class Loops {
    static int mix(int x, int i) {
        return x * x * x + i; // inlined
    }

    static int work(int x, int n) {
        for (int i = 0; i < 3 * n; i++) x = mix(x, i); // three calls
        for (int i = 0; i < n; i++) x = mix(x, i); // one call
        return x;
    }

    static int flat(int x, int n) {
        for (int i = 0; i < 3 * n; i++) x = x * x * x + i; // three parts
        for (int i = 0; i < n; i++) x = x * x * x + i; // one part
        return x;
    }

    public static void main(String[] arguments) {
        int x = 1;
        System.out.println("ready");
        for (int round = Integer.parseInt(arguments[0]); round > 0; round--)
            x = arguments.length > 1 ? flat(x, 50000) : work(x, 50000);
        System.out.println(x == 0 ? "done " : "done");
    }
}
