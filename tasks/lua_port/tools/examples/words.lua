local lengths = {}
for line in io.lines() do
  for word in line:gmatch("%a+") do lengths[#lengths + 1] = #word end
  print(string.format("%-10s %5.2f", line:match("^%S+"):upper(), #line / #lengths))
end
table.sort(lengths, function(a, b) return a > b end)
print(table.concat(lengths, " "))
