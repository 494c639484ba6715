using System;

static class Concat
{
    static string Load(int lines)
    {
        string text = "";
        for (int i = 0; i < lines; i++)
            text += "another line of the file\n"; // append
        return text;
    }

    static void Main(string[] arguments)
    {
        Console.WriteLine(Load(int.Parse(arguments[0])).Length);
    }
}
