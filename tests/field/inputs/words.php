<?php
$total = 0;
foreach (file("words.txt") as $line)
    foreach (explode(" ", $line) as $word)
        $total += levenshtein($word, $line) + similar_text($word, "resolution");
echo $total, "\n";
