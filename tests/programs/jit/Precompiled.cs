using System;
using System.Reflection;

// Compares long arrays with FSharp.Core, which the SDK ships precompiled and with its PDB.
static class Precompiled
{
    static void Main(string[] args)
    {
        var equal = Assembly.LoadFrom(args[0])
            .GetType("Microsoft.FSharp.Core.LanguagePrimitives+HashCompare")
            .GetMethod("GenericEqualityIntrinsic").MakeGenericMethod(typeof(object))
            .CreateDelegate<Func<object, object, bool>>();
        int[] left = new int[100000], right = new int[100000];
        long[] wideLeft = new long[100000], wideRight = new long[100000];
        for (int round = 0; round < 1000; round++)
        {
            equal(left, right);
            equal(wideLeft, wideRight);
        }
    }
}
