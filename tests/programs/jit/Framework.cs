using System;
using System.Collections.Generic;
using System.Text;

static class Framework
{
    static void Main()
    {
        var random = new Random(1);
        for (int round = 0; round < 40; round++)
        {
            var table = new Dictionary<int, int>();
            var numbers = new List<int>();
            var text = new StringBuilder();
            for (int i = 0; i < 5000; i++)
            {
                numbers.Add(random.Next());
                table[numbers[i]] = i;
                text.Append(i);
            }
            numbers.Sort();
            for (int i = 0; i < 50; i++)
                text.ToString();
        }
    }
}
