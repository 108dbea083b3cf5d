local counts, words = {}, {}
for word in io.read("a"):gmatch("%S+") do
  if not counts[word] then words[#words + 1] = word end
  counts[word] = (counts[word] or 0) + 1
end
table.sort(words)
for rank, word in ipairs(words) do
  local n = counts[word]
  print(string.format("%03d %-12s|%5.3s|%+d %#x %6.2f%% %q", rank, word, word, n, n * 77, 100 / n, word .. '"'))
  print(tonumber(word), tonumber(word, 36), tostring(n) + 1)
end
