local function descend(depth, value)
  if depth == 0 then error(value) end
  local _, caught = pcall(descend, depth - 1, value)
  error(caught + depth)
end
for _ = 1, 4 do
  local a, b = io.read("n", "n")
  print(xpcall(descend, function(caught) return caught * 2 end, a % 20, b))
  print(pcall(assert, a > b, "not above", a))
end
print(pcall(assert, nil))
print(pcall(error))
