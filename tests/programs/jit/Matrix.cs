using System;

static class Matrix
{
    static void Rectangular(double[,] a, double[,] b, double[,] c, int n)
    {
        for (int i = 0; i < n; i++)
            for (int j = 0; j < n; j++)
                for (int k = 0; k < n; k++)
                    c[i, j] += a[i, k] * b[k, j]; // rectangular
    }

    static void Jagged(double[][] a, double[][] b, double[][] c, int n)
    {
        for (int i = 0; i < n; i++)
            for (int j = 0; j < n; j++)
                for (int k = 0; k < n; k++)
                    c[i][j] += a[i][k] * b[k][j]; // jagged
    }

    static double[][] Rows(int n)
    {
        var rows = new double[n][];
        for (int i = 0; i < n; i++)
            rows[i] = new double[n];
        return rows;
    }

    static void Main(string[] arguments)
    {
        int n = int.Parse(arguments[0]);
        Rectangular(new double[n, n], new double[n, n], new double[n, n], n);
        Jagged(Rows(n), Rows(n), Rows(n), n);
        Console.WriteLine("done");
    }
}
