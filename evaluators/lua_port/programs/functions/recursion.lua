local function gcd(a, b)
  if b == 0 then return a end
  return gcd(b, a % b)
end
function fibonacci(n)
  if n < 2 then return n end
  return fibonacci(n - 1) + fibonacci(n - 2)
end
for _ = 1, 5 do
  local a, b = io.read("n"), io.read("n")
  print(gcd(a * 12, b * 18), fibonacci(a % 22))
end
