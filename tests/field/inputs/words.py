from collections import Counter

pairs = Counter()
with open("words.txt") as text:
    for line in text:
        words = line.split()
        pairs.update(zip(words, words[1:]))
print(len(pairs), max(pairs.values()))
