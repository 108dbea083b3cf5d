local a, b = io.read("n", "n")
print(-a // b, -a % b, a // -b, a % -b)
print(math.maxinteger + a, math.mininteger - b, math.mininteger // -1)
local hash = 0xcbf29ce484222325
for _ = 1, 14 do
  hash = (hash ~ io.read("n")) * 0x100000001b3
  print(hash, hash >> 57, hash << 60, ~hash & 0xffff | a, hash >> 64, hash << -b)
end
