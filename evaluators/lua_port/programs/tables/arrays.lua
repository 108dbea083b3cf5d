local values = {}
for i = 1, 16 do values[i] = io.read("n") end
for i = 2, #values do
  local j = i
  while j > 1 and values[j - 1] > values[j] do
    values[j], values[j - 1] = values[j - 1], values[j]
    j = j - 1
  end
end
values[#values] = nil
for index, value in ipairs(values) do print(index, value) end
