from textstats import distinct

words = [f"word{n * n % 9973}" for n in range(15_000)]
print(len(distinct(words)), distinct(words)[-1])
