local odd
local function even(n, total)
  if n == 0 then return true, total end
  return odd(n - 1, total + n)
end
function odd(n, total)
  if n == 0 then return false, total end
  return even(n - 1, total ~ n)
end
print(even(1000000 + io.read("n"), io.read("n")))
local function multiples(step, limit)
  return function(bound, n) if n + step <= bound then return n + step, n * n end end, limit, 0
end
for n, square in multiples(io.read("n") + 100, 2000) do print(n, square) end
