using System;

static class Loops
{
    static int Work(int x, int n)
    {
        for (int i = 0; i < 3 * n; i++) x = x * x * x + i; // three parts
        for (int i = 0; i < n; i++) x = x * x * x + i; // one part
        return x;
    }

    static void Main(string[] arguments)
    {
        int x = 1;
        Console.WriteLine("ready");
        for (int round = int.Parse(arguments[0]); round > 0; round--)
            x = Work(x, 50000);
        Console.WriteLine("done");
    }
}
