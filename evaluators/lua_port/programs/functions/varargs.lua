local function sum(first, ...)
  if first == nil then return 0 end
  return first + sum(...)
end
local function rotate(first, ...) return select(-1, ...), first, ... end
local a, b, c, d = io.read("n", "n", "n", "n")
print(sum(a, b, c, d), select("#", a, nil, nil), (rotate(a, b, c)))
print(rotate(rotate(a, b, c, d)))
print(rotate(a, b), select(a % 3 + 1, b, c, d))
a, b, c, d = b, a, (rotate(c, d))
print(a, b, c, d)
