local function halve(n)
  if n % 2 == 1 then error({code = n}) end
  if n % 3 == 0 then error("multiple of three", 0) end
  return n // 2, n
end
for _ = 1, 16 do
  local ok, first, second = pcall(halve, io.read("n"))
  print(ok, type(first) == "table" and first.code or first, second)
end
