local faults = {
  function(n) return n + {} end,
  function(n) return n // 0 end,
  function(n) return n < "x" end,
  function(n) return #(n + 1) end,
  function(n) return (n + 1)() end,
  function(n) return (n + 1).field end,
  function(n) return n .. {} end,
  function(n) return n + 0.5 | 1 end,
}
for i = 1, #faults do
  local n = io.read("n")
  local ok, message = pcall(faults[i], n)
  print(n, ok, (message:gsub("^.-:%d+: ", "")))
end
