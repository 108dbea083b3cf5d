local counts, key = {}, {}
for _ = 1, 8 do
  local bucket = io.read("n") % 9
  counts[bucket] = (counts[bucket] or 0) + io.read("n")
end
counts[key], counts[true], counts.name, counts[2.0 ^ 40] = 100, 200, 300, 400
local entries, total = 0, 0
for k, count in pairs(counts) do
  entries, total = entries + 1, total + count
  if type(k) ~= "number" then counts[k] = nil end
end
print(entries, total, counts[key], counts[1 << 40], counts[3.0], next({}))
