using System;
using System.Runtime.CompilerServices;

static class Reverse
{
    [MethodImpl(MethodImplOptions.NoInlining)]
    static void BySwapping(int[] items)
    {
        for (int i = 0, j = items.Length - 1; i < j; i++, j--)
            (items[i], items[j]) = (items[j], items[i]); // swap
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void ByShifting(int[] items)
    {
        for (int i = 0; i < items.Length; i++)
        {
            int last = items[^1];
            for (int j = items.Length - 1; j > i; j--) // shift loop
                items[j] = items[j - 1]; // shift
            items[i] = last;
        }
    }

    static void Main(string[] arguments)
    {
        var items = new int[40];
        for (int round = int.Parse(arguments[0]); round > 0; round--)
        {
            BySwapping(items);
            ByShifting(items);
        }
        Console.WriteLine("done");
    }
}
