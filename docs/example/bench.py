from textstats import distinct

words = [f"word{n * n % 4999}" for n in range(6000)]
print(len(distinct(words)), distinct(words)[-1])
