local function permute(items, n)
  if n <= 1 then return coroutine.yield(items) end
  for i = 1, n do
    items[i], items[n] = items[n], items[i]
    permute(items, n - 1)
    items[i], items[n] = items[n], items[i]
  end
end
local items = {io.read("n", "n", "n", "n")}
for order in coroutine.wrap(function() permute(items, #items) end) do
  print(order[1], order[2], order[3], order[4])
end
