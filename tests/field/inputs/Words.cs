using System;
using System.IO;
using System.Linq;

var groups = File.ReadLines("words.txt").SelectMany(line => line.Split(' ')).GroupBy(word => word);
Console.WriteLine(groups.Max(group => group.Count()));
Console.WriteLine(string.Join(' ', Environment.GetEnvironmentVariables().Keys.Cast<string>().Order()));
