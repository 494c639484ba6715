import sys


def count(n):
    total = 0
    for i in range(n):
        total += i & 1
    return total


def three_parts(n):
    return count(3 * n)


def one_part(n):
    return count(n)


print("ready", flush=True)
for _ in range(int(sys.argv[1])):
    three_parts(10000)
    one_part(10000)
print("done")
